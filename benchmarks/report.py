"""Results as the tables and the chart of the docs."""

import re
from pathlib import Path

from benchmarks.measuring import Row

LABELS = ("case", "contender", "blocks")


def with_speed_ups(rows: list[Row]) -> list[Row]:
    """How many times as fast as its case's first row each of ours is."""
    peers: dict[str, Row] = {}
    for row in rows:
        peer = peers.setdefault(row["case"], row)
        if peer is not row and "mfspark" in row.get("contender", ""):
            row["speed-up"] = f"**{peer['seconds'] / row['seconds']:.1f}×**"
    return rows


def markdown(rows: list[Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name, v in row.items() if v is not None))
    names.sort(key=lambda name: (name not in LABELS, name != "seconds", name != "speed-up"))
    lines = [names, ["---"] * len(names), *([_cell(n, row.get(n)) for n in names] for row in rows)]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def _cell(name: str, value: object) -> str:
    if not isinstance(value, int | float):
        return str(value or "")
    if re.search("RMSE|NDCG|HR@", name):
        return f"{value:.4f}"
    if 0 < value < 0.1 and "MB" not in name:
        return f"{value:.3f}"
    digits = 0 if value >= 100 or "MB" in name else 1 if value >= 10 else 2
    return f"{value:,.{digits}f}"


def fill(docs: Path, section: str, text: str) -> None:
    """Replace what stands between the section's two marks, on whichever page has them."""
    marks = re.compile(rf"(<!-- {section} -->\n).*?(<!-- /{section} -->)", re.DOTALL)
    for page in docs.glob("*.md"):
        page.write_text(marks.sub(lambda found: f"{found[1]}{text}\n{found[2]}", page.read_text()))


def chart(results: dict[str, list[Row]], target: Path) -> None:
    from matplotlib.figure import Figure

    panels = {
        "Implicit fit on Spark": ("cluster", "implicit"),
        "Explicit fit on Spark": ("cluster", "explicit"),
        "Top 10 for every user": ("cluster", "top 10"),
        "Implicit fit in one process": ("memory", "fit"),
    }
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, (title, (section, case)) in zip(
        figure.subplots(2, 2).flat, panels.items(), strict=True
    ):
        rows = [row for row in results[section] if row["case"] == case]
        names = [row["contender"] for row in rows]
        colours = ["#1668b8" if "mfspark" in name else "#a9b0b8" for name in names]
        bars = axes.barh(names, [row["seconds"] for row in rows], color=colours)
        axes.bar_label(bars, fmt="%.1f s", padding=3)
        axes.set_title(title, loc="left", fontweight="bold")
        axes.set(xticks=[], xmargin=0.18)
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(target, dpi=110)
