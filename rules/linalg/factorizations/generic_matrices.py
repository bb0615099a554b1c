"""A fixed matrix with no structure, where a random one would need state."""

from rules._internal import routines
from rules.authoring import Array, cast, is_complex, namespace, real_dtype


def generic(like: Array, m: int, n: int, seed: int = 0) -> Array:
    """Of the dtype and device of `like`. Real and imaginary parts are 1/3 to 1 in size."""
    xp, real, device = namespace(like), real_dtype(like), routines.device(like)
    i, j = [xp.arange(1, size + 1, dtype=real, device=device) for size in (m, n)]
    i, j = i[:, None], j[None, :]

    def part(salt: int) -> Array:
        # Fusing cannot change these integers, so compiled code gets the same matrix.
        c = xp.cos((i * (i + 3 * salt) % 1021 + 7) * (j * (j + 5) % 1019 + salt) + j)
        return cast(xp.where(c > 0, c + 0.5, c - 0.5) / 1.5, like.dtype)

    return part(2 * seed) + 1j * part(2 * seed + 1) if is_complex(like) else part(2 * seed)
