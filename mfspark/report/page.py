"""The report: one page that holds its figures, its data and Plotly itself. No Spark here."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from mfspark import __version__, summary
from mfspark.evaluation.metrics import ERRORS, Figures
from mfspark.report import figures
from mfspark.report.sampling import Sample
from mfspark.report.scene import Focus
from mfspark.tables import Info

_NAMES = {"rmse": "RMSE", "mae": "MAE", "ndcg": "NDCG", "map": "MAP", "mrr": "MRR"}


def render(
    info: Info, version: str | None, metrics: Figures | None, sample: Sample, real_users: bool
) -> str:
    scene = sample.scene
    drawn = {f"space{axes}": figures.space(scene, None, axes) for axes in (3, 2)}
    if info.log:
        drawn["curves"] = figures.curves(info.log, info.implicit)
        drawn["timing"] = figures.timing(info.stages)
    data = {
        "figures": {name: figures.plain(figure) for name, figure in drawn.items()},
        "points": scene.points.round(4).tolist(),
        "labels": scene.labels,
        "items": len(sample.items),
        "foci": [_plain(focus) for focus in (*sample.neighbourhoods(), *sample.users)],
    }
    templates = Environment(
        loader=PackageLoader("mfspark.report", "assets"), autoescape=True, undefined=StrictUndefined
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return templates.get_template("report.html").render(
        info=info, version=version, release=__version__, headline=summary.headline(info),
        facts=summary.facts(info), metrics=metrics, compared=_compared(metrics or {}),
        real_users=real_users, data=data, plotly=get_plotlyjs(),
    )  # fmt: skip


def _plain(focus: Focus) -> dict[str, Any]:
    return vars(focus) | {"marks": focus.marks}


def _compared(metrics: Figures) -> list[dict[str, Any]]:
    """A row for each figure, as opposed to the counts."""
    rows = []
    for name, own in metrics.items():
        kind, at, k = name.partition("@")
        if own is not None and (at or name in ERRORS):
            theirs = metrics.get("baseline", {}).get(name)
            better = theirs is not None and (own < theirs if name in ERRORS else own > theirs)
            shown = _NAMES.get(kind, kind.replace("_", " ").capitalize()) + at + k
            rows.append({"name": shown, "own": own, "baseline": theirs, "better": better})
    return rows
