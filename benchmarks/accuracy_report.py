"""The page and the plot of the accuracy sweep."""

import collections
import re

import jax
import numpy as np
import torch

from rules import special

PAGE = """\
# Accuracy

<!-- Written by the scripts in `benchmarks` that it names. Do not edit. -->

Each real elementwise derivative is compared with mpmath. The inputs have both signs, and are
log-spaced over all normal float32 and float64 numbers, with more between 0.001 and 1000, beside
the edges of domains, and where exponentials leave the range. Two arguments are swept over a grid
and beside its diagonal. An input counts if the true derivative there is a normal number.

The error is in units in the last place (ulp) of the true derivative g, divided by the condition
number Σ |xᵢ ∂g/∂xᵢ| / |g| where that exceeds 1, since rounding an input moves g by as much. A
result that is not finite has an infinite error. The limit for our rules is {limit}.

`betainc`, `betaincinv` and `gammaincinv` are swept over shapes from 0.001 to a million, with a tiny
and a huge one, around the mean and in both tails. A quantile's slope in the probability has a limit
of 16,384: it is one over the density at the rounded quantile, which costs about √a ulp.
The logarithms of the incomplete functions are swept over those shapes, far beyond where a tail
underflows. `beta` and `poch` are swept over them and over negative numbers. These two count only
where the value is in range. `wofz` is swept along the real axis, in its real part.

`hyp1f1` and `hyp2f1` are swept over seeded parameters of both signs, from 0.03 to 30 in size, a
third of them whole or half numbers. For `hyp1f1`, x runs from -1e6 to 700. For `hyp2f1` it runs
from -1e8 to within an ulp of 1, and at a third of the points c - a - b is whole or within rounding
of it.

Ours run through `rrule` on NumPy, through `torch.autograd`, and through `jax.grad` under `jit`,
on the CPU, with NumPy {numpy}, torch {torch} and JAX {jax}.

| Route | Functions | Within {limit} in both precisions | Worst error |
|---|--:|--:|--:|
{summary}

![The error of six derivatives in float32, against the size of the input](accuracy.png)

In the next two tables, each cell is the worst error over a function's arguments, in
float32 / float64, and ours is the worst of our three routes. Many of the large errors are at the
ends of the range only. A dash means that the framework lacks the function or its derivative, or
that it does not finish on the largest inputs (torch's `polygamma`, JAX's `gammainc` and
`gammaincc`). JAX differentiates `betainc` in x alone. `make accuracy` repeats the sweep, and
`python -m benchmarks.accuracy NAME` prints the figures of any function.

## Elementary functions

These are the ones in which some route is beyond {limit}.

| Function | {routes} |
|---|{rule}
{elementary}

## Special functions

Every elementwise function of `rules.special` is listed. The Bessel and Hankel functions that take
an order are in the next two sections.

| Function | {routes} |
|---|{rule}
{special}
"""

BESSEL_HEADING = "\n## Bessel functions\n"
COMPLEX_BESSEL_HEADING = "\n## Bessel functions in the complex plane\n"
PROGRAMS_HEADING = "\n## Programs with a singular part\n"
TIES_HEADING = "\n## Ties and low rank\n"
TIES = """
`python -m benchmarks.ties` differentiates Re ⟨W, F(A)⟩, where F is rebuilt by hand from a
decomposition. The seeded matrices are 3×3, 8×8, 8×5 or 5×8, real and complex, in four equal groups:
low rank, clusters, spectra that decay by up to 20 decades, and diagonal matrices with exact ties
and patterned W. Whitening is (A + 0.001)^(-1/2). JAX runs under `jit`, and both run on the CPU.

Each cell counts gradients that are within 5% / within 25% / NaN / further off. The last column
counts those where the native one is within 0.5% and ours is not within 5%.
[Repeated values](repeated-values.md) says what to use in place of a NaN.

| Loss | Framework | Precision | ours | native | behind |
|---|---|---|--:|--:|--:|
"""
KERNEL_MODELS = """
The next table differentiates models of a kernel matrix in its length scale. The kernels are RBF
with and without jitter, Matérn 5/2, a periodic one and one of rank 3, each at four scales and
levels of noise. The grids have 5 to 50 points in torch, and 20 in JAX.

| Model | Framework | Precision | ours | native | behind |
|---|---|---|--:|--:|--:|
"""

PLOTTED = ("tanh", "expm1", "sinc", "asinh", "expit", "log_ndtr")
FLOOR, CEILING = 0.1, 1e8


def _number(error, limit):
    if error is None:
        return "–"
    text = "∞" if np.isinf(error) else f"{error:.1f}" if error < 100 else f"{error:.0e}"
    return f"**{text}**" if error > limit else text


def _page(results, ours, native, limit):
    dtypes, worst = ("float32", "float64"), collections.defaultdict(dict)
    for (label, dtype), errors in results.items():
        for route, error in errors.routes.items():
            cell = worst[re.match(r"\w+", label)[0]].setdefault(route, dict.fromkeys(dtypes, 0))
            cell[dtype] = max(cell[dtype], error.max())

    def largest(name, routes, dtypes=dtypes):
        return max(
            (worst[name][r][d] for r in routes if r in worst[name] for d in dtypes), default=None
        )

    def row(name):
        groups = [ours, *[[route] for route in native]]
        cells = [" / ".join(_number(largest(name, g, [d]), limit) for d in dtypes) for g in groups]
        return f"| `{name}` | {' | '.join(cells).replace('– / –', '–')} |"

    def summary(route):
        errors = [largest(name, [route]) for name in worst if route in worst[name]]
        figures = len(errors), sum(e <= limit for e in errors), _number(max(errors), limit)
        return f"| {'ours on ' * (route in ours)}{route} | {' | '.join(map(str, figures))} |"

    elementary = [name for name in worst if name not in special.__all__]
    return PAGE.format(
        limit=limit,
        numpy=np.__version__,
        torch=torch.__version__.split("+")[0],
        jax=jax.__version__,
        summary="\n".join(map(summary, [*ours, *native])),
        routes=" | ".join(["ours", *native]),
        rule="--:|" * (1 + len(native)),
        elementary="\n".join(row(n) for n in elementary if largest(n, [*ours, *native]) > limit),
        special="\n".join(row(name) for name in sorted(worst.keys() & special.__all__)),
    )


def _plot(path, results, ours, native, limit):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5.5), layout="constrained")
    for axes, label in zip(figure.subplots(2, 3, sharey=True).flat, PLOTTED):
        (x,), routes = results[label, "float32"]
        series = {route: routes[route] for route in native if route in routes}
        series["ours, worst of three"] = np.max([routes[route] for route in ours], axis=0)
        for (name, errors), marker in zip(series.items(), "x+."):
            axes.loglog(abs(x), errors.clip(FLOOR, CEILING), marker, markersize=4, label=name)
        axes.axhline(limit, color="gray", linestyle="--", linewidth=1, label=f"{limit} ulp")
        axes.set_title(label)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.supxlabel("|x|, in float32")
    figure.supylabel(f"scaled error in ulp, clipped to [{FLOOR:g}, {CEILING:g}]")
    figure.savefig(path, dpi=100)


def write(folder, results, ours, native, limit):
    """`results` maps a derivative's label and a dtype to its `Errors`."""
    path = folder / "accuracy.md"
    old = path.read_text("utf-8") if path.exists() else ""
    later = "".join(re.split(f"({BESSEL_HEADING})", old)[1:])
    path.write_text(_page(results, ours, native, limit) + later, "utf-8")
    _plot(folder / "accuracy.png", results, ours, native, limit)


def write_section(folder, heading, text):
    """Replace what stands under a heading of the page."""
    path = folder / "accuracy.md"
    before, _, rest = path.read_text("utf-8").partition(heading)
    path.write_text(before + heading + text + "".join(rest.partition("\n## ")[1:]), "utf-8")


def write_ties(folder, rows, model_rows):
    """Replace the page's last section, which is that of `benchmarks.ties`."""
    path = folder / "accuracy.md"
    rest = path.read_text("utf-8").partition(TIES_HEADING)[0]
    tables = TIES + "\n".join(rows) + "\n" + KERNEL_MODELS + "\n".join(model_rows) + "\n"
    path.write_text(rest + TIES_HEADING + tables, "utf-8")
