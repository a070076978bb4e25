"""One function for each command."""

import json
import os
from functools import reduce
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from mfspark import evaluation
from mfspark.cli import options
from mfspark.cli.arguments import search_space
from mfspark.cli.session import SHORT_JOB, get_session, session_for
from mfspark.data.columns import STANDARD_NAMES, as_options, column
from mfspark.data.events import weigh_events
from mfspark.data.interactions import SIDES, roles_used
from mfspark.data.locations import as_text
from mfspark.data.parsing import common_id_type, type_of
from mfspark.data.reading import read_table
from mfspark.data.synthetic import play_counts
from mfspark.data.titles import with_titles
from mfspark.errors import SettingError
from mfspark.estimators import ALS, SGD, Estimator
from mfspark.model import Model, load
from mfspark.settings import Columns, Events, Judging, Source, Splitting, Titling
from mfspark.store import releases
from mfspark.store.results import plan_results, write_results
from mfspark.store.versions import ModelStore
from mfspark.training.progress import announce

Values = dict[str, Any]
PRINTED_ROWS = 20


def train(values: Values) -> None:
    job = options.Training.pick(values)
    spark = session_for(values, writes_delta=job.format != "parquet")
    estimator, ratings, more = _read_for_fitting(spark, values)
    frames = [ratings] if more["views"] is None else [ratings, more["views"]]
    user_type = reduce(common_id_type, (type_of(frame, more["user_col"]) for frame in frames))
    id_types = [kind.simpleString() for kind in (user_type, type_of(ratings, more["item_col"]))]
    ModelStore(spark, job.model).check_writable(job.format, id_types)
    model = estimator.fit(ratings, **more)
    version = model.save(job.model, job.format)
    announce(f"saved {model!r} to {job.model}", estimator.progress)
    print(version)


def tune(values: Values) -> None:
    job = options.Tuning.pick(values)
    space = search_space(job.search)
    if job.best and (Path(job.best).is_dir() or not Path(job.best).parent.is_dir()):
        raise SettingError(f"{job.best} cannot be written. Set --best to a file in a local folder.")
    spark = session_for(values, writes_delta=bool(job.output) and job.format != "parquet")
    estimator, ratings, more = _read_for_fitting(spark, values)
    found = evaluation.tune(estimator, ratings, space, trials=job.trials, metric=job.metric, **more)
    print(found.toml, end="")
    if job.best:
        Path(job.best).write_text(found.toml)
    if job.output:
        write_results(found.trials, job.output, job.format, "delta")


def split(values: Values) -> None:
    job, how = options.Parting.pick(values), Splitting.pick(values)
    if job.fold > (job.folds or 1) or (job.folds and how != Splitting(seed=how.seed)):
        raise SettingError("Give --folds with a --fold up to it, and no other way to split.")
    if len({os.path.abspath(as_text(place)) for place in (job.input, job.train, job.test)}) < 3:
        raise SettingError("input, train and test must be three locations. Change one.")
    spark, columns = session_for(values, job.format != "parquet"), Columns.pick(values)
    rows, names = read_table(spark, job.input, columns, Source.pick(values))
    chosen = as_options(names, columns)
    if job.folds:
        parts = evaluation.folds(rows, job.folds, seed=how.seed, **chosen)[job.fold - 1]
    else:
        parts = evaluation.split(rows, **vars(how), **chosen)
    places = zip(parts, (job.train, job.test), strict=True)
    for write in [plan_results(*place, job.format, "delta", job.overwrite) for place in places]:
        write()
    announce(f"wrote {job.train} and {job.test}")


def evaluate(values: Values) -> None:
    job, (spark, model) = options.Evaluating.pick(values), _load(values)
    rows, chosen = _read_for_model(spark, job.input, values, model, (*SIDES, "value", "weight"))
    print(json.dumps(evaluation.evaluate(model, rows, **vars(Judging.pick(values)), **chosen)))


def recommend(values: Values) -> None:
    listing, job = options.Listing.pick(values), options.Recommending.pick(values)
    spark, model = _load(values)
    exclude = None
    if job.exclude:
        pairs, names = read_table(
            spark, job.exclude, Columns(), Source.pick(values), ("user", "item")
        )
        exclude = pairs.select(*map(column, names.values())).toDF(*names)
    ranked = (model.recommend if job.per == "user" else model.recommend_users)(
        listing.k,
        users=_ids(spark, values, "users", "user"),
        items=_ids(spark, values, "items", "item"),
        exclude_seen=job.exclude_seen,
        exclude=exclude,
        as_of=job.as_of,
    )
    _deliver(ranked, values)


def similar(values: Values) -> None:
    listing = options.Listing.pick(values)
    spark, model = _load(values)
    items = _ids(spark, values, "items", "item")
    _deliver(
        model.similar_items(listing.k, items=items, among=_ids(spark, values, "among", "item")),
        values,
    )


def predict(values: Values) -> None:
    job, (spark, model) = options.Predicting.pick(values), _load(values)
    pairs, chosen = _read_for_model(spark, job.input, values, model, ("user", "item"))
    names = {"prediction_col": job.prediction_col, "source_col": job.source_col}
    _deliver(model.predict(pairs, **names, **chosen), values)


def versions(values: Values) -> None:
    listed = releases.versions(session_for(values, writes_delta=False), values["model"])
    listed.show(listed.count(), truncate=False)


def promote(values: Values) -> None:
    spark = session_for(values, writes_delta=False)
    print(releases.promote(spark, values["model"], values["version"]))


def rollback(values: Values) -> None:
    print(releases.rollback(session_for(values, writes_delta=False), values["model"]))


def demo(values: Values) -> None:
    folder, spark = Path(options.Demo.pick(values).output).absolute(), get_session(SHORT_JOB)
    plays = spark.createDataFrame(play_counts())
    write_results(plays, folder / "plays", "delta", "delta")
    ALS(implicit=True, rank=16, engine="cluster", blocks=2).fit(plays).save(folder / "model")

    history = plays.where("listener = 'listener-0000'")
    print("\nlistener-0000 plays these most:")
    history.orderBy(history.plays.desc(), "track").select("track", "plays").show(10)
    print("and has not heard these recommendations:")
    best = load(spark, folder / "model").recommend(10, users=history.select("listener"))
    best.orderBy("rank").select("rank", "item_id", "score").show()
    print(f"The Delta tables are in {folder}")


def _read_for_fitting(spark: SparkSession, values: Values) -> tuple[Estimator, DataFrame, Values]:
    """The estimator, the ratings, and the other arguments of `fit`."""
    job, columns, source = options.Fitting.pick(values), Columns.pick(values), Source.pick(values)
    estimator = (SGD if job.algorithm == "sgd" else ALS).pick(values)
    roles, events = roles_used(estimator.model), Events.pick(values)
    if (events.event_weights or events.half_life_days) and not estimator.model.implicit:
        raise SettingError("event_weights and half_life_days change values. Set implicit too.")

    def read(location: str, own_roles: set[str], how: Events) -> tuple[DataFrame, dict[str, str]]:
        own_roles = own_roles | ({"time"} if how.half_life_days else set())
        rows, own = read_table(spark, location, columns, source, own_roles)
        if how == Events():
            return rows, own
        rows = weigh_events(rows, **vars(how), **as_options(own, columns))
        kept = [role for role, name in STANDARD_NAMES.items() if name in rows.columns]
        named = {role: own.get(role, "value") for role in kept}
        return rows.toDF(*named.values()), named

    ratings, names = read(job.input, roles, events)

    def read_alike(location: str | None, own_roles: set[str], how: Events) -> DataFrame | None:
        if location is None:
            return None
        rows, own = read(location, own_roles, how)
        return rows.select(*(column(own[role]).alias(names[role]) for role in own if role in names))

    by_type = Events(event_col=events.event_col, event_weights=events.event_weights)
    more = {
        "validation": read_alike(job.validation, roles, by_type),
        "views": read_alike(job.views, set(SIDES), Events()),
    }
    return estimator, ratings, more | as_options(names, columns)


def _read_for_model(
    spark: SparkSession, location: str, values: Values, model: Model, roles: tuple[str, ...]
) -> tuple[DataFrame, Values]:
    roles += ("time",) * model.info.temporal
    columns = Columns.pick(values)
    rows, names = read_table(spark, location, columns, Source.pick(values), roles, model.info.names)
    return rows, as_options(names, columns, roles)


def _load(values: Values) -> tuple[SparkSession, Model]:
    job = options.Loading.pick(values)
    spark = session_for(values, writes_delta=values.get("format") == "delta")
    return spark, load(spark, job.model, job.version)


def _ids(spark: SparkSession, values: Values, name: str, role: str) -> DataFrame | None:
    if (location := values.get(name)) is None:
        return None
    frame, names = read_table(spark, location, Columns(), Source.pick(values), (role,))
    return frame.select(column(names[role]))


def _deliver(rows: DataFrame, values: Values) -> None:
    job = options.Scoring.pick(values)
    if (listing := options.Listing.pick(values)).titles:
        titles, _ = read_table(
            rows.sparkSession, listing.titles, Columns(), Source.pick(values), ()
        )
        rows = with_titles(rows, titles, **vars(Titling.pick(values)))
    if job.output is None:
        rows.show(PRINTED_ROWS, truncate=False)
        return
    write_results(rows, job.output, job.format, ModelStore(rows.sparkSession, job.model).format())
    announce(f"wrote {job.output}")
