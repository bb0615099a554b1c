"""What the elementary functions need beyond the array API."""

import jax
import jax.numpy as jnp

exp2 = jnp.exp2
fmod = jnp.fmod
from_parts = jax.lax.complex
