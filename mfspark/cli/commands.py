"""One function for each command."""

import json
import os
from functools import reduce
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from mfspark import evaluation, lifecycle
from mfspark.cli import inputs, options
from mfspark.cli.arguments import search_space
from mfspark.cli.inputs import Values
from mfspark.cli.session import SHORT_JOB, get_session, session_for
from mfspark.compat import from_arrow
from mfspark.data.columns import STANDARD_NAMES, as_options, column
from mfspark.data.interactions import SIDES
from mfspark.data.locations import as_text
from mfspark.data.parsing import common_id_type, type_of
from mfspark.data.reading import read_table
from mfspark.data.synthetic import play_counts
from mfspark.data.titles import with_titles
from mfspark.engines import holding
from mfspark.engines.tasks import plain_setup_errors
from mfspark.errors import SettingError
from mfspark.estimators import ALS
from mfspark.fitting import survey_input
from mfspark.model import Model, load
from mfspark.settings import (
    Columns,
    Events,
    Explaining,
    FoldingIn,
    Gating,
    Judging,
    Resuming,
    Retention,
    Saving,
    Source,
    Splitting,
    Titling,
)
from mfspark.store import releases, retention
from mfspark.store.publishing import data_time
from mfspark.store.results import plan_results, write_results
from mfspark.store.versions import ModelStore
from mfspark.tracking import log_to_mlflow, require_mlflow
from mfspark.training.progress import announce

PRINTED_ROWS = 20


def run(command: str, values: Values) -> None:
    with holding.tidy(options.Common.pick(values).scratch), plain_setup_errors():
        globals()[command.replace("-", "_")](values)


def validate(values: Values) -> None:
    estimator, ratings, more = inputs.for_fitting(session_for(values, writes_delta=False), values)
    found = survey_input(estimator, ratings, more["validation"], more["views"], Columns.pick(more))
    counts = {"rows": found.ratings, "skipped_rows": found.skipped}
    print(json.dumps(counts | {"about_users": found.users, "about_items": found.items}))


def train(values: Values) -> None:
    job, saving = options.Training.pick(values), Saving.pick(values)
    data_time(saving)  # a bad one is refused before the training
    if job.mlflow:
        require_mlflow()
    spark = session_for(values, writes_delta=job.format != "parquet")
    estimator, ratings, more = inputs.for_fitting(spark, values)
    frames = [ratings] if more["views"] is None else [ratings, more["views"]]
    user_type = reduce(common_id_type, (type_of(frame, more["user_col"]) for frame in frames))
    id_types = [kind.simpleString() for kind in (user_type, type_of(ratings, more["item_col"]))]
    ledger = ModelStore(spark, job.model).check_writable(job.format, id_types)
    held_out = inputs.for_gate(spark, values, estimator.model.implicit) if saving.publish else None
    model = estimator.fit(
        ratings,
        warm_start=load(spark, job.model) if job.warm_start and ledger.current else None,
        checkpoint_at=job.model if job.checkpoints else None,
        **vars(Resuming.pick(values)),
        **more,
    )
    gating, at_once = Gating.pick(values), saving.publish and not held_out
    run = vars(saving) | {"publish": at_once, "gate": gating.gate, "max_fall": gating.max_fall}
    version = model.save(job.model, job.format, **run)
    announce(f"saved {model!r} to {job.model}", estimator.progress)
    if job.mlflow:
        log_to_mlflow(model, job.model, version)
    if held_out:
        lifecycle.publish(spark, job.model, version, **held_out, **vars(gating))
    print(version)


def fold_in(values: Values) -> None:
    job, (spark, model) = options.Updating.pick(values), _load(values)
    roles, how = {*model.info.names, "weight"}, inputs.events_for(values, model.info.implicit)
    events, names = inputs.weighed(spark, job.input, values, roles, how, model.info.names)
    views = None
    if job.views:
        views, own = inputs.weighed(
            spark, job.views, values, set(SIDES), Events(), model.info.names
        )
        views = views.select(*(column(own[side]).alias(STANDARD_NAMES[side]) for side in SIDES))
    chosen = as_options(names, Columns.pick(values)) | vars(FoldingIn.pick(values))
    folded = model.fold_in(events, views=views, **chosen)
    if folded is model:
        announce("There are no events, so the model stays as it is.")
    print(model.version if folded is model else folded.save(job.model, **vars(Saving.pick(values))))


def tune(values: Values) -> None:
    job = options.Tuning.pick(values)
    space = search_space(job.search)
    if job.best and (Path(job.best).is_dir() or not Path(job.best).parent.is_dir()):
        raise SettingError(f"{job.best} cannot be written. Set --best to a file in a local folder.")
    spark = session_for(values, writes_delta=bool(job.output) and job.format != "parquet")
    estimator, ratings, more = inputs.for_fitting(spark, values)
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
    rows, chosen = inputs.held_out(spark, job.input, values, model.info.implicit, model.info)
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
        users=inputs.ids(spark, values, "users", "user"),
        items=inputs.ids(spark, values, "items", "item"),
        exclude_seen=job.exclude_seen,
        exclude=exclude,
        as_of=job.as_of,
    )
    _deliver(model, ranked, values, lists=True)


def similar(values: Values) -> None:
    listing = options.Listing.pick(values)
    spark, model = _load(values)
    items = inputs.ids(spark, values, "items", "item")
    among = inputs.ids(spark, values, "among", "item")
    _deliver(model, model.similar_items(listing.k, items=items, among=among), values, lists=True)


def explain(values: Values) -> None:
    job, (spark, model) = options.Questioning.pick(values), _load(values)
    if job.input:
        pairs, named = inputs.pairs(spark, job.input, values, model.info)
        chosen = {f"{side}_col": named[f"{side}_col"] for side in SIDES}
    else:
        users, items = (inputs.ids(spark, values, f"{side}s", side) for side in SIDES)
        pairs, chosen = (
            model.recommend(options.Listing.pick(values).k, users=users, items=items),
            {},
        )
    _deliver(model, model.explain(pairs, Explaining.pick(values).reasons, **chosen), values, True)


def predict(values: Values) -> None:
    job, (spark, model) = options.Predicting.pick(values), _load(values)
    pairs, chosen = inputs.pairs(spark, job.input, values, model.info)
    names = {"prediction_col": job.prediction_col, "source_col": job.source_col}
    _deliver(model, model.predict(pairs, **names, **chosen), values, lists=False)


def versions(values: Values) -> None:
    listed = releases.versions(session_for(values, writes_delta=False), values["model"])
    listed.show(listed.count(), truncate=False)


def promote(values: Values) -> None:
    spark = session_for(values, writes_delta=False)
    print(releases.promote(spark, values["model"], values["version"]))


def publish(values: Values) -> None:
    job, spark = options.Promoting.pick(values), session_for(values, writes_delta=False)
    store = ModelStore(spark, job.model)
    info = store.find(store.ledger(), job.version).info
    held_out = inputs.for_gate(spark, values, info.implicit, info) or {}
    print(lifecycle.publish(spark, job.model, job.version, **held_out, **vars(Gating.pick(values))))


def rollback(values: Values) -> None:
    job = options.Withdrawing.pick(values)
    print(releases.rollback(session_for(values, writes_delta=False), job.model, job.version))


def prune(values: Values) -> None:
    spark = session_for(values, writes_delta=False)
    removed = retention.prune(
        spark, values["model"], values.get("version"), **vars(Retention.pick(values))
    )
    announce(f"removed {', '.join(removed) or 'no version'}")


def forget(values: Values) -> None:
    spark = session_for(values, writes_delta=False)
    users = inputs.every_id(spark, values)
    print(json.dumps(lifecycle.forget(spark, values["model"], users)))


def demo(values: Values) -> None:
    folder, spark = Path(options.Demo.pick(values).output).absolute(), get_session(SHORT_JOB)
    plays = from_arrow(spark, play_counts())
    write_results(plays, folder / "plays", "delta", "delta")
    ALS(implicit=True, rank=16, engine="cluster", blocks=2).fit(plays).save(folder / "model")

    history = plays.where("listener = 'listener-0000'")
    print("\nlistener-0000 plays these most:")
    history.orderBy(history.plays.desc(), "track").select("track", "plays").show(10)
    print("and has not heard these recommendations:")
    best = load(spark, folder / "model").recommend(10, users=history.select("listener"))
    best.orderBy("rank").select("rank", "item_id", "score").show()
    print(f"The Delta tables are in {folder}")


def _load(values: Values) -> tuple[SparkSession, Model]:
    job = options.Loading.pick(values)
    spark = session_for(values, writes_delta=values.get("format") == "delta")
    return spark, load(spark, job.model, job.version)


def _deliver(model: Model, rows: DataFrame, values: Values, lists: bool) -> None:
    job = options.Scoring.pick(values)
    if (listing := options.Listing.pick(values)).titles:
        titles, _ = read_table(
            rows.sparkSession, listing.titles, Columns(), Source.pick(values), ()
        )
        rows = with_titles(rows, titles, **vars(Titling.pick(values)))
    if job.output is None:
        rows.show(PRINTED_ROWS, truncate=False)
        return
    if lists:
        model.write_lists(rows, job.output, job.format)
    else:
        write_results(rows, job.output, job.format, model.format)
    announce(f"wrote {job.output}")
