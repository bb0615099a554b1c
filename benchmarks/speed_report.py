"""The figures in the manual's page on speed, and its plot."""

import re
import statistics
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks import tracing
from benchmarks.steps import MODES
from benchmarks.workloads import WORKLOADS

DOCS = Path(__file__).parents[1] / "docs"


def _ratio(result):
    if result is None:
        return ""
    text = f"{result['ratio']:.2f}" if result["ratio"] < 10 else f"{result['ratio']:.0f}"
    return f"**{text}** ({result['target']})" if result["ratio"] < (result["target"] or 0) else text


def _relative(result, fact):
    if result is None or not result["native"][fact]:
        return ""
    return f"{result['ours'][fact] / result['native'][fact]:.1f}"


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _usual(results):
    rows = []
    for name, sizes in results.items():
        usual = sizes["usual"]
        facts = [("eager", "peak"), ("eager", "saved"), ("JAX", "compile")]
        others = [_relative(usual.get(mode), fact) for mode, fact in facts]
        rows.append([name, *[_ratio(usual.get(mode)) for mode in MODES], *others])
    jitted = [sizes["usual"]["JAX"] for sizes in results.values() if "JAX" in sizes["usual"]]
    median = statistics.median(r["ours"]["compile"] / r["native"]["compile"] for r in jitted)
    table = _table(["Workload", *MODES, "Peak", "Saved", "Compile"], rows)
    return f"{table}\n\nThe median of the last column is {median:.2f}."


def _sizes(results):
    rows = []
    for name in [w.name for w in WORKLOADS if w.every_size]:
        if {"small", "tenfold"} <= (sizes := results.get(name, {})).keys():
            pairs = [[_ratio(sizes[s].get(m)) for s in ("small", "tenfold")] for m in MODES]
            large, usual = (sizes[s]["eager"] for s in ("tenfold", "usual"))
            facts = [("ours", "seconds"), ("native", "seconds"), ("ours", "peak")]
            growth = [f"{large[side][fact] / usual[side][fact]:.0f}×" for side, fact in facts]
            rows.append([name, *[" / ".join(pair) if any(pair) else "" for pair in pairs], *growth])
    return _table(["Workload", *MODES, "Time", "Native time", "Peak"], rows)


def _plot(results, path):
    figure = Figure((8, 1 + len(results) / 6), layout="constrained")
    axes = figure.subplots()
    for mode, marker in zip(MODES, "osD^"):
        usual = [sizes["usual"].get(mode, {}).get("ratio") for sizes in results.values()]
        axes.plot(usual, list(results), marker, label=mode, markersize=4)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="native time / our time", ylim=(len(results), -1))
    axes.tick_params(labelsize=7)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=90)


def write(results, overheads, device):
    """Replace the marked parts of the page, for the CPU; another device gets a page of figures."""
    results = {w.name: results[w.name] for w in WORKLOADS if "usual" in results.get(w.name, ())}
    parts = {"usual": _usual(results), "sizes": _sizes(results), "overheads": overheads}
    if device == "cpu":
        parts["tracing"] = tracing.table()
    page = DOCS / ("speed.md" if device == "cpu" else f"speed-{device}.md")
    text = page.read_text() if device == "cpu" else "\n\n".join(parts.values())
    for name, part in parts.items():
        marked = f"<!-- {name} -->\n\n{part}\n\n<!-- end -->"
        text = re.sub(f"<!-- {name} -->.*?<!-- end -->", marked, text, flags=re.DOTALL)
    page.write_text(text)
    _plot(results, page.with_suffix(".png"))
