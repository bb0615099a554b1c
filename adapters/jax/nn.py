"""`jax.nn`, differentiated by our rules."""

from adapters.jax.mirrors import mirror

mirror(__name__)
