"""The explorer: a Dash page on loopback, on which the solver runs a sweep at a time."""

import logging
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from dash import Dash, Input, Output, State, dcc, html
from plotly.offline import get_plotlyjs
from werkzeug.serving import BaseWSGIServer, make_server

from mfspark.errors import TrainingError
from mfspark.report import figures
from mfspark.report.live import MOST_SWEEPS, Playground, Run

RANKS, SWEEPS = (2, 4, 8, 16, 32, 64), (5, 10, 20, MOST_SWEEPS)
REGS = (0.001, 0.01, 0.03, 0.1, 0.3, 1)
BUTTONS, PAUSE_MS = ("run", "step", "reset"), 250
Place = dict[str, Any]  # where one browser tab is: its model, its sweep, and what it has counted


def server(data: Playground, port: int) -> BaseWSGIServer:
    """Port 0 is any free one."""
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    return make_server("127.0.0.1", port, _app(data).server, threaded=True)


def moved(place: Place, model: list, last: int, counts: dict[str, int]) -> Place:
    """Presses are counted, not caught: Dash drops a call when another overtakes it."""
    new = {name: count - place["counts"].get(name, 0) for name, count in counts.items()}
    sweep, running = place["sweep"], place["running"] != bool(new["run"] % 2)
    if new["reset"] or model != place["model"]:
        sweep, running = 1, running and not new["reset"]
    elif new["step"]:
        sweep, running = sweep + new["step"], False
    elif running and sweep >= last and new["run"]:
        sweep = 1
    elif running and new["tick"]:
        sweep += 1
    sweep = min(sweep, last, MOST_SWEEPS)
    return {"model": model, "sweep": sweep, "running": running and sweep < last, "counts": counts}


def _app(data: Playground) -> Dash:
    app = Dash(
        __name__, title="mfspark explorer", update_title="", assets_ignore="report.js",
        external_scripts=["/plotly.js"],
    )  # fmt: skip
    app.server.get("/plotly.js")(lambda: (get_plotlyjs(), {"Content-Type": "text/javascript"}))
    app.clientside_callback(
        "figures => drawFigures(figures)", Input("figures", "data"), prevent_initial_call=True
    )
    app.server.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]  # no other site's script
    run_of = lru_cache(maxsize=4)(partial(Run, data))
    model = [16, 0.1 if data.implicit else "auto"]
    first = run_of(*model).frame(1)
    app.layout = _layout(data, model, [first.scene.labels[user.point] for user in first.users])

    @app.callback(
        [Output("place", "data"), Output("tick", "max_intervals"), Output("run", "children")]
        + [Output(name, "children") for name in ("status", "best")]
        + [Output("figures", "data")],
        [Input(name, "value") for name in ("rank", "reg", "sweeps", "user")]
        + [*(Input(name, "n_clicks") for name in BUTTONS), Input("tick", "n_intervals")],
        [State("place", "data")],
    )
    def update(rank: int, reg: float | str, last: int, user: int, *rest: Any) -> list[Any]:
        counts = dict(zip((*BUTTONS, "tick"), rest, strict=False))
        place = moved(rest[-1], [rank, reg], last, counts)
        try:
            frame = run_of(rank, reg).frame(place["sweep"])
        except TrainingError as error:
            return [place | {"running": False}, 0, "Run", str(error), [], {}]
        entry, focus = frame.log[-1], frame.users[user]
        status = f"Sweep {entry.iteration} of {last}: training RMSE {entry.rmse:.3f}"
        status += f", held-out {entry.validation_rmse:.3f}" if entry.validation_rmse else ""
        best = [
            html.Li([html.Span(frame.scene.labels[point]), html.Span(score, className="figure")])
            for point, score, _ in focus.best
        ]
        # One more tick only once this sweep is drawn, so that a slow one is never overtaken.
        ticks, action = counts["tick"] + place["running"], "Pause" if place["running"] else "Run"
        drawn = {
            "curves": figures.curves(frame.log, data.implicit, last),
            "space": figures.space(frame.scene, focus, 3),
        }
        return [place, ticks, action, status, best, {n: figures.plain(f) for n, f in drawn.items()}]

    return app


def _layout(data: Playground, model: list, users: list[str]) -> html.Main:
    def choice(title: str, name: str, values: Sequence[Any], value: Any) -> html.Div:
        options: Any = [{"label": str(one), "value": one} for one in values]
        return html.Div(
            [title, dcc.RadioItems(options, value, id=name, className="choices")], className="field"
        )

    kind = "interactions" if data.implicit else "ratings"
    about = (
        f"ALS learns {len(data.training):,} {kind} and is tested on {len(data.held_out):,} more. "
        "Try a high rank with little regularisation, and watch the held-out error turn upward."
    )
    buttons = [
        html.Button(
            name.capitalize(), id=name, n_clicks=0, className="button" + " main" * (name == "run")
        )
        for name in BUTTONS
    ]
    controls = [
        choice("Rank", "rank", RANKS, model[0]),
        choice("Regularisation", "reg", [*REGS, *["auto"] * (not data.implicit)], model[1]),
        choice("Iterations", "sweeps", SWEEPS, 20),
        html.Div(buttons, className="field"),
    ]
    options: Any = [{"label": name, "value": number} for number, name in enumerate(users)]
    listing = [
        html.H2("Top six for"),
        dcc.Dropdown(options, 0, id="user", clearable=False),
        html.Ol(id="best"),
    ]
    beside = [
        html.Section([html.H2("Error by iteration"), html.Div(id="curves", className="plot")]),
        html.Section(listing),
    ]
    stage = [
        html.Section([html.H2(id="status"), html.Div(id="space", className="scene")]),
        html.Div(beside, className="stack"),
    ]
    return html.Main(
        [
            html.Header([html.H1("mfspark explorer"), html.P(about)]),
            html.Section(controls, className="controls"),
            html.Div(stage, className="stage"),
            dcc.Store("place", data={"model": model, "sweep": 1, "running": False, "counts": {}}),
            dcc.Store("figures"),
            dcc.Interval("tick", PAUSE_MS, n_intervals=0, max_intervals=0),
        ]
    )
