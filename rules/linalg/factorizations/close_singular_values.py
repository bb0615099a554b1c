"""The guard in the pullback of `svd`, which applies `close_values`.

The names are those of `singular_values`. With J = Uᴴ U_bar and L = Vᴴ V_bar, the `terms` are J + L,
which turns U and V alike, and J - L, which turns them apart.
"""

from rules.authoring import Array, detach, is_complex, namespace
from rules.linalg.factorizations.close_values import Judge, unless_apart
from rules.linalg.factorizations.lasting_ties import lasting_ties
from rules.linalg.factorizations.loss_forms import ignores_cluster
from rules.linalg.factorizations.quotients import Quotients, differences
from rules.linalg.factorizations.rounding import (
    column_norms,
    column_sizes,
    local_scales,
    well_apart,
)
from rules.linalg.factorizations.singular_kernels import (
    Factors,
    nan_derivative,
    negligible,
    steps_down,
    sums,
)
from rules.linalg.gaps import means_over_ties
from rules.linalg.matrices import adjoint


def judged_singular(
    factors: Factors,
    s_bar: Array,
    terms: tuple[Array, Array],
    quotients: tuple[Array, Array],
    rest: list[Array],
) -> tuple[Array, ...]:
    """P_bar off its diagonal, the cotangent of the values, and `rest` over the values.

    `quotients` are twice the parts of P_bar that F and G gave. `rest` holds the part of U_bar
    outside the span of U, if U is tall.
    """
    s, (F, G) = factors[1], quotients
    P_bar, known = (F + G) * 0.5, detach(s)
    return unless_apart(
        well_apart(steps_down(known), known, 2 * column_norms(terms[0]), P_bar),
        lambda: (P_bar, s_bar, *[R / s[..., None, :] for R in rest]),
        lambda U, s, Vh, s_bar, alike, apart, F, G, *rest: _amended(
            (U, s, Vh), s_bar, (alike, apart), (F * 0.5, G * 0.5), list(rest)
        ),
        *(*factors, s_bar, *terms, F, G, *rest),
    )


def _amended(
    factors: Factors,
    s_bar: Array,
    terms: tuple[Array, Array],
    kept: tuple[Array, Array],
    rest: list[Array],
) -> tuple[Array, ...]:
    """The same, where values are close or small."""
    xp, P_bar = namespace(s_bar), kept[0] + kept[1]
    U, s, Vh, b, alike, apart, F, G = map(detach, (*factors, s_bar, *terms, *kept))
    sizes = xp.maximum(column_sizes(alike), column_sizes(apart))
    scales = xp.minimum(local_scales(U, s), local_scales(Vh.mT, s))
    judge = Judge(s, b, F + G, sizes)
    hollow = ignores_cluster(judge.values, alike, apart)
    one_sided = xp.all(abs(alike) == abs(apart), axis=(-2, -1), keepdims=True)
    lasting = lasting_ties(judge.values, adjoint(Vh), alike, one_sided)

    # F pairs each value with another, G with the negative of another, and the rest with zero.
    within = differences(alike * 0.5 - adjoint(alike) * 0.5, F, s, b, sizes, scales)
    P_bar = P_bar + judge.amendment(within, alike, hollow, lasting)
    K = apart * 0.5 - adjoint(apart) * 0.5
    across = within._replace(K=K, gap=sums(s), kept=G, change=sums(b))
    P_bar = P_bar + judge.amendment(across, None, hollow, lasting, diagonal=is_complex(U))
    outer = []
    for R in rest:
        over = R / xp.where(negligible(s), xp.inf, factors[1])[..., None, :]
        q = Quotients(detach(R), s[..., None, :], detach(over), sizes, scales, b[..., None, :])
        outer.append(
            over + judge.amendment(q, diagonal=True) + nan_derivative(R, where=judge.rough)
        )

    P_bar = P_bar + judge.verdict() + nan_derivative(terms[0], where=judge.rough)
    return P_bar, judge.unshared(s_bar, means_over_ties(s_bar, s)), *outer
