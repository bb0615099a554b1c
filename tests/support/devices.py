"""Exactly the functions that involve the host when their arrays are on a GPU, as in the manual."""


def _names(text):
    return set(text.split())


_IN_SCIPY = _names("jv yv betaincinv gammaincinv solve_continuous_are solve_discrete_are")
_IN_SCIPY |= _names("j0 j1 y0 y1 k0 k1 k0e k1e hankel1 hankel2")
_IN_SCIPY |= _names("spherical_jn spherical_yn spherical_in spherical_kn")
_IN_SCIPY |= _names("hyp1f1 hyp2f1")
_IN_SCIPY |= _names("schur")
_BY_SCHUR = _names("sqrtm logm solve_sylvester solve_continuous_lyapunov solve_discrete_lyapunov")

IN_TORCH = {
    # Computed on the host. These are in no other list.
    "host": _IN_SCIPY,
    # Read a value to choose a path, to end a loop or to size the result.
    "reads": _BY_SCHUR
    | _names("""
        iv ive log_iv cumulative_prod partition prod repeat sort std var fixed_point root
        cdist pdist norm normalize vector_norm cofactor det logdet slogdet
        eig eigh eigsh eigvals eigvalsh lu qr svd svd_truncated svdvals
        estimate_logdet
        expm expm_multiply expmh funmh logmh powmh sqrtmh
    """),
    # Read nothing themselves, but call a factorization of torch's that reads its status.
    "checks": _names("lstsq matrix_norm pinv polar"),
    # Copy from the host on every call: random vectors, and the sample's NumPy `append`.
    "copies": _names("diff eigsh"),
}

IN_JAX = {
    "host": _IN_SCIPY,
    "schur": _BY_SCHUR,
    "checks": _names("eigsh estimate_logdet fixed_point root"),
}
