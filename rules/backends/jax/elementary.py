"""What the elementary functions need beyond the array API."""

import jax.numpy as jnp

cosh, sinh = jnp.cosh, jnp.sinh
exp2 = jnp.exp2
fmod = jnp.fmod
