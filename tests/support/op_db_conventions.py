"""Where our conventions and torch's differ, so that their gradients cannot be compared."""

LEFT_OUT = {"linalg.norm": 0.2, "nn.functional.pad": 0.5, "repeat_interleave": 0.25}
"""The largest share of a function's samples that may differ, or have an option with no rule."""


def differs(name, sample):
    """At zero, torch's norms of singular values have a subgradient that is not the least."""
    if name != "linalg.norm" or sample.input.ndim != 2 or "dim" in sample.kwargs:
        return False
    return sample.args[:1] in (("nuc",), (2,), (-2,)) and not sample.input.any()


def observed(name, result):
    """The part of a result that does not depend on a free sign or phase."""
    if name in ("linalg.eig", "linalg.eigh"):
        return result[0], result[1].abs()
    if name in ("linalg.svd", "svd"):
        U, S, V = result
        k, V = S.shape[-1], V if name == "svd" else V.mH
        return S, U[..., :k].abs(), U[..., :k] @ V[..., :k].mH
    return result
