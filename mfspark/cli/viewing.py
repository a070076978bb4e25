"""The commands that show a model to a person. They need the `report` extra."""

import contextlib
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import mfspark
from mfspark import evaluation
from mfspark.cli import inputs, options
from mfspark.cli.inputs import Values
from mfspark.cli.session import SHORT_JOB, get_session, session_for
from mfspark.compat import from_arrow
from mfspark.data import synthetic
from mfspark.data.columns import as_options
from mfspark.data.interactions import roles_used
from mfspark.errors import SettingError, require
from mfspark.estimators import ALS
from mfspark.model import load
from mfspark.settings import Colouring, Columns
from mfspark.store.results import write_results


def report(values: Values) -> None:
    job = options.Reporting.pick(values)
    mfspark.report.views.checked_path(job.output)
    spark, model = inputs.stored_model(values | {"output": None})
    titles, metrics = inputs.titles(spark, values), None
    users = inputs.ids(spark, values, "users", model.info, "user")
    if job.held_out:
        rows, chosen = inputs.held_out(spark, job.held_out, values, model.info.implicit, model.info)
        metrics = evaluation.evaluate(
            model, rows, exclude_seen=model.tables.history is not None, **chosen
        )
    shown = {"metrics": metrics, "real_users": job.real_users, "users": users}
    print(mfspark.report.write(model, job.output, titles, **shown, **vars(Colouring.pick(values))))


def explore(values: Values) -> None:
    require("dash", extra="report")
    from mfspark.report import explorer, playgrounds

    job = options.Exploring.pick(values)
    if job.input:
        spark, roles = session_for(values, False), roles_used(ALS(implicit=job.implicit))
        how = inputs.events_for(values, job.implicit)
        rows, names = inputs.weighed(spark, job.input, values, roles, how)
        columns = Columns(**as_options(names, Columns.pick(values)))
        titles, colouring = inputs.titles(spark, values), Colouring.pick(values)
        data = playgrounds.sampled(rows, job.implicit, columns, titles, colouring)
    elif stray := sorted(values.keys() - {"implicit", "port"}):
        raise SettingError(f"{stray[0]} is for your own data. Give --input too, or drop it.")
    else:
        data = playgrounds.made_up(job.implicit)
    with explorer.server(data, job.port) as server, contextlib.suppress(KeyboardInterrupt):
        print(f"Open http://127.0.0.1:{server.port}/ in a browser. Ctrl-C stops it.", flush=True)
        server.serve_forever()


def demo(values: Values) -> None:
    folder, spark = Path(options.Demo.pick(values).output).absolute(), get_session(SHORT_JOB)
    counts = synthetic.play_counts()
    later = np.arange(len(counts)) % 10 == 0
    plays, held_out = (from_arrow(spark, counts.filter(rows)) for rows in (~later, later))
    write_results(plays, folder / "plays", "delta", "delta")
    ALS(implicit=True, rank=16, engine="cluster", blocks=2).fit(plays, held_out).save(
        folder / "model"
    )

    history, model = plays.where("listener = 'listener-0000'"), load(spark, folder / "model")
    print("\nlistener-0000 plays these most:")
    history.orderBy(history.plays.desc(), "track").select("track", "plays").show(10)
    print("and has not heard these recommendations:")
    best = model.recommend(10, users=history.select("listener"))
    best.orderBy("rank").select("rank", "item_id", "score").show()
    print(f"The Delta tables are in {folder}")
    if not find_spec("plotly") or not find_spec("jinja2"):
        print("With the extra `report` installed, the demo also writes a report.")
        return
    metrics, titles = evaluation.evaluate(model, held_out), from_arrow(spark, synthetic.catalogue())
    file = mfspark.report.write(
        model, folder / "report.html", titles, metrics=metrics, real_users=True, colour_col="genre"
    )
    print(f"Open the report: {file}")
