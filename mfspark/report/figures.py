"""The Plotly figures that the report, the explorer and notebooks share. No Spark here."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
import plotly.graph_objects as go
import pyarrow as pa
from numpy.typing import NDArray

from mfspark.report.scene import Focus, Scene, as_markup
from mfspark.tables import Iteration

INK, GREY, FAINT, BLUE, RED = "#1c2433", "#8a93a3", "#e6e9ef", "#2f6fde", "#d6336c"
GROUP_COLOURS = ("#4c8be8", "#f29b38", "#3cb47c", "#a66ee0", "#e5c233", "#35b8cf", "#ee7f8f",
                 "#9a7151", "#8fb83a")  # fmt: skip
NAMED_ITEMS, NAME_LENGTH = 14, 24
_LEGEND = {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "itemsizing": "constant"}
_AXIS = {"gridcolor": FAINT, "zeroline": False, "automargin": True, "fixedrange": True}
_TEMPLATE = {
    "layout": {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
        "hoverlabel": {"bgcolor": "white", "font": {"color": INK}},
        "legend": _LEGEND,
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "scene": {"aspectmode": "cube", "camera": {"eye": {"x": 0.9, "y": 0.9, "z": 0.55}}},
    }
}
_MARKS: dict[str, dict[str, Any]] = {
    "past lines": {"mode": "lines", "line": {"color": GREY, "width": 1}, "hoverinfo": "skip"},
    "best lines": {"mode": "lines", "line": {"color": RED, "width": 2}, "hoverinfo": "skip"},
    "past": {"mode": "markers", "marker": {"color": INK, "size": 8}},
    "best": {
        "mode": "markers+text",
        "marker": {"color": RED, "size": 11},
        "text": [str(place) for place in range(1, 11)],
        "textposition": "top center",
        "textfont": {"color": INK, "size": 13},
    },
    "centre": {"mode": "markers", "marker": {"color": INK, "size": 15, "symbol": "diamond"}},
}


def curves(log: Sequence[Iteration], implicit: bool, last: int | None = None) -> go.Figure:
    """Errors by iteration, with the best held-out one marked. The axis runs to `last`.

    An implicit model's training error covers unobserved pairs too, so it has its own axis.
    """
    steps = [entry.iteration for entry in log]
    line = {"x": steps, "mode": "lines+markers", "hovertemplate": "%{y:.4f}"}
    traces = [go.Scatter(y=[e.rmse for e in log], name="training RMSE", line_color=GREY, **line)]
    ticks = max(1, (last or len(log)) // 10)
    layout: dict[str, Any] = {
        "xaxis": {
            "title": "iteration",
            "dtick": ticks,
            "range": [0.5, 1.03 * (last or len(log)) + 0.5],
        },
        "hovermode": "x unified",
    }
    if log and log[0].validation_rmse is not None:
        by_rank = log[0].validation_ndcg is not None
        name = "held-out NDCG@10" if by_rank else "held-out RMSE"
        figure, axis = attrgetter(f"validation_{'ndcg' if by_rank else 'rmse'}"), f"y{1 + implicit}"
        best = min(log, key=attrgetter("held_out_loss"))
        ring = {"symbol": "circle-open", "size": 16, "color": RED, "line_width": 2}
        traces += [
            go.Scatter(y=list(map(figure, log)), name=name, line_color=BLUE, yaxis=axis, **line),
            go.Scatter(
                x=[best.iteration], y=[figure(best)], name=f"best: {best.iteration}", yaxis=axis,
                mode="markers", marker=ring, hoverinfo="skip",
            ),
        ]  # fmt: skip
        if implicit:
            own = {"overlaying": "y", "side": "right", "showgrid": False, "tickmode": "auto"}
            layout["yaxis2"] = own | {"color": BLUE}
    return _figure(traces, showlegend=True, **layout)


def timing(stages: dict[str, float]) -> go.Figure:
    names = {
        "read": "reading",
        "cut": "cutting blocks",
        "train": "iterating",
        "export": "factor tables",
    }
    bars = go.Bar(
        y=[names[stage] for stage in stages], x=list(stages.values()), orientation="h",
        marker_color=BLUE, texttemplate="%{x:,.2f} s", hoverinfo="skip", width=0.6,
    )  # fmt: skip
    sides = {"autorange": "reversed", "ticklabelstandoff": 6}
    return _figure([bars], xaxis={"title": "seconds"}, yaxis=sides)


def space(scene: Scene, focus: Focus | None, dimensions: int) -> go.Figure:
    """A trace's `customdata` numbers its points. A mark has its name in `meta`, for the page."""
    solid, hovers = dimensions == 3, [as_markup(text) for text in scene.labels]
    scale = 0.7 if solid else 1  # WebGL draws the same size larger
    points, sizes = scene.points.astype(np.float32), scale * (4 + 9 * np.sqrt(scene.fame))

    def trace(chosen: Sequence[int], **style: Any) -> Any:
        places = dict(zip("xyz"[:dimensions], points[list(chosen)].T, strict=False))
        shared = {"hovertext": [hovers[point] for point in chosen], "hoverinfo": "text"}
        kind = go.Scatter3d if solid else go.Scatter
        return kind(customdata=list(chosen), **places, **shared | style)

    traces = []
    for name, members, paint in _groups(scene):
        marker = {
            "size": sizes[members].astype(np.float32),
            "opacity": 0.55,
            "line_width": 0,
        } | paint
        traces.append(
            trace(members, mode="markers", name=name, showlegend=bool(name), marker=marker)
        )
    for name, style in _MARKS.items():
        traces.append(
            trace(focus.marks[name] if focus else [], meta=name, showlegend=False, **style)
        )
        if "marker" in style:
            traces[-1].marker.size *= scale
    if not solid:
        axes = {
            f"{axis}axis": {
                "title": f"{share:.0%} of the variance",
                "showticklabels": False,
                "fixedrange": False,
            }
            for axis, share in zip("xy", scene.shares, strict=False)
        }
        return _figure(traces, annotations=list(_names(scene)), dragmode="pan", **axes)
    walls = {
        "title": "",
        "showticklabels": False,
        "gridcolor": FAINT,
        "zeroline": False,
        "showspikes": False,
    }
    # Steps of a quarter keep the box still from one sweep to the next.
    lows, highs = (
        np.floor(4 * points.min(axis=0) - 0.1) / 4,
        np.ceil(4 * points.max(axis=0) + 0.1) / 4,
    )
    box = {
        f"{axis}axis": walls | {"range": ends}
        for axis, *ends in zip("xyz", lows, highs, strict=True)
    }
    note = {
        "text": f"The three axes hold {scene.shares.sum():.0%} of the variance",
        "showarrow": False,
    }
    corner = {"x": 0, "y": 0, "xref": "paper", "yref": "paper", "font": {"color": GREY}}
    return _figure(traces, scene=box, annotations=[note | corner], uirevision="kept")


def plain(figure: go.Figure) -> dict[str, Any]:
    """For Plotly.react in a page. Without the bar of buttons, none can upload the figure."""
    config = {"displayModeBar": False, "responsive": True, "scrollZoom": True}
    return json.loads(figure.to_json()) | {"config": config}


def _groups(scene: Scene) -> Iterator[tuple[str, list[int], dict[str, Any]]]:
    """A legend's name, its items and their paint. Many different numbers make a colour scale."""
    colours = scene.colours or [None] * len(scene.fame)
    rest = dict(enumerate(colours))
    if (numbers := _as_numbers(colours)) is not None:
        known = np.flatnonzero(np.isfinite(numbers)).tolist()
        low, high = np.quantile(numbers[known], [0.02, 0.98])
        ramp = {"colorscale": "Viridis", "cmin": low, "cmax": high, "colorbar": {"thickness": 10}}
        yield "", known, {"color": numbers[known]} | ramp
        rest = dict.fromkeys(rest.keys() - set(known))
    usual = Counter(filter(None, rest.values())).most_common(len(GROUP_COLOURS))
    for (name, _), colour in zip(sorted(usual), GROUP_COLOURS, strict=False):
        members = [item for item, own in rest.items() if own == name]
        rest = {item: own for item, own in rest.items() if own != name}
        yield as_markup(name), members, {"color": colour}
    if rest and scene.colours:
        yield "other", list(rest), {"color": "#b8bec9"}
    elif rest:
        yield "", list(rest), {"color": GROUP_COLOURS[0]}


def _as_numbers(colours: Sequence[str | None]) -> NDArray | None:
    try:
        numbers = pa.array(colours, pa.string()).cast(pa.float32()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
    return numbers if len(np.unique(numbers[np.isfinite(numbers)])) > len(GROUP_COLOURS) else None


def _names(scene: Scene) -> Iterator[dict[str, Any]]:
    """Titles for the most popular items that lie well apart."""
    flat, named = scene.points[: len(scene.fame), :2], list[int]()
    room = np.ptp(flat, axis=0) * [0.45, 0.05]  # what a title covers on a phone
    for item, (x, y) in enumerate(flat):
        if (abs(flat[named] - flat[item]) > room).any(axis=1).all():
            named.append(item)
            text = scene.labels[item]
            text = text if len(text) <= NAME_LENGTH else text[: NAME_LENGTH - 1] + "…"
            look = {"showarrow": False, "bgcolor": "#ffffffb0", "font": {"size": 11}, "yshift": 12}
            yield {"x": x, "y": y, "text": as_markup(text)} | look
        if len(named) == NAMED_ITEMS:
            return


def _figure(traces: list[Any], **layout: Any) -> go.Figure:
    return go.Figure(traces, {"template": _TEMPLATE, **layout})
