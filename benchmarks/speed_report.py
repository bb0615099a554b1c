"""The figures in the manual's page on speed, and its plot."""

import re
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import tracing
from benchmarks.steps import MODES
from benchmarks.workloads import WORKLOADS

DOCS = Path(__file__).parents[1] / "docs"
COLUMNS = {"eager": "Eager torch", "JAX": "Jitted JAX"}
WIN, LOSS = 2, 0.8


def _cell(result):
    return "" if result is None else f"{result['ratio']:.{3 if result['ratio'] >= 99.5 else 2}g}"


def _table(title, results, names):
    rows = [[name, *[_cell(results[name].get(mode)) for mode in COLUMNS]] for name in names]
    lines = [[title, *COLUMNS.values()], ["---", "--:", "--:"], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _verdicts(results):
    """A workload that loses in either framework is listed as a loss."""
    ratios = {name: [r[m]["ratio"] for m in COLUMNS if m in r] for name, r in results.items()}
    losses = sorted((n for n in ratios if min(ratios[n]) < LOSS), key=lambda n: min(ratios[n]))
    wins = [n for n in ratios if max(ratios[n]) >= WIN and n not in losses]
    wins.sort(key=lambda n: -statistics.geometric_mean(ratios[n]))
    draws = [x for n in ratios if n not in wins + losses for x in ratios[n]]
    jitted = [r["JAX"] for r in results.values() if "JAX" in r]
    compiling = [r["ours"]["compile"] / r["native"]["compile"] for r in jitted]
    return {
        "wins": _table("Workload", results, wins),
        "draws": f"The other {len(ratios) - len(wins) - len(losses)} workloads lie between {LOSS} "
        f"and {WIN} in both frameworks, with a median of {statistics.median(draws):.2f}.",
        "losses": _table("Workload", results, losses),
        "compiling": f"JAX takes {statistics.median(compiling):.1f} times as long to trace and "
        f"compile our rule as its own at the median, and {max(compiling):.0f} times at worst.",
    }


def _plot(results, path):
    figure = Figure((8, 1 + len(results) / 7), layout="constrained")
    axes = figure.subplots()
    for mode, marker in zip(MODES, "osD^"):
        if any(ratios := [r.get(mode, {}).get("ratio") for r in results.values()]):
            axes.plot(ratios, list(results), marker, label=COLUMNS.get(mode, mode), markersize=4)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="native time / our time", ylim=(len(results), -1))
    axes.tick_params(labelsize=7)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=90)


def write(results, overheads, device):
    """Replace the marked parts of the page, for the CPU; another device gets a page of figures."""
    usual = {w.name: r for w in WORKLOADS if (r := results.get(w.name, {}).get("usual"))}
    parts = {**_verdicts(usual), "overheads": overheads}
    if device == "cpu":
        parts["tracing"] = tracing.table()
        parts["plot"] = "![Native time over our time for every workload](speed.png)"
    page = DOCS / ("speed.md" if device == "cpu" else f"speed-{device}.md")
    text = page.read_text() if device == "cpu" else "\n\n".join(parts.values())
    for name, part in parts.items():
        marked = f"<!-- {name} -->\n\n{part}\n\n<!-- end -->"
        text = re.sub(f"<!-- {name} -->.*?<!-- end -->", marked, text, flags=re.DOTALL)
    page.write_text(text)
    _plot(usual, page.with_suffix(".png"))
