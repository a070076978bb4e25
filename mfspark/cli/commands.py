"""One function for each command that runs as a job."""

import json
import os
from pathlib import Path

from pyspark.sql import DataFrame

from mfspark import evaluation, forgetting, gating
from mfspark.cli import inputs, options, viewing
from mfspark.cli.arguments import search_space
from mfspark.cli.inputs import Values
from mfspark.cli.session import session_for
from mfspark.data.columns import as_options
from mfspark.data.interactions import id_types
from mfspark.data.locations import as_text
from mfspark.data.reading import read_table
from mfspark.data.selecting import renamed
from mfspark.data.titles import with_titles
from mfspark.engines import holding
from mfspark.engines.tasks import plain_setup_errors
from mfspark.errors import SettingError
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
from mfspark.tables import ID_ROLES
from mfspark.tracking import log_to_mlflow, require_mlflow
from mfspark.training.progress import announce

PRINTED_ROWS = 20


def run(command: str, values: Values) -> None:
    with holding.tidy(options.Common.pick(values).scratch), plain_setup_errors():
        (vars(viewing) | globals())[command.replace("-", "_")](values)


def validate(values: Values) -> None:
    spark = session_for(values | {"model": None}, writes_delta=False)
    estimator, ratings, more = inputs.for_fitting(spark, values)
    inputs.for_gate(spark, values, estimator.model.implicit)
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
    kinds = id_types(ratings, more["views"], more["user_col"], more["item_col"])
    ledger = ModelStore(spark, job.model).check_writable(job.format, kinds)
    held_out = inputs.for_gate(spark, values, estimator.model.implicit) if saving.publish else None
    model = estimator.fit(
        ratings,
        warm_start=load(spark, job.model) if job.warm_start and ledger.current else None,
        checkpoint_at=job.model if job.checkpoints else None,
        **vars(Resuming.pick(values)),
        **more,
    )
    checks, at_once = Gating.pick(values), saving.publish and not held_out
    run = vars(saving) | {"publish": at_once, "gate": checks.gate, "max_fall": checks.max_fall}
    version = model.save(job.model, job.format, **run)
    announce(f"saved {model!r} to {job.model}", estimator.progress)
    if job.mlflow:
        log_to_mlflow(model, job.model, version)
    if held_out:
        gating.publish(spark, job.model, version, **held_out, **vars(checks))
    print(version)


def fold_in(values: Values) -> None:
    job, (spark, model) = options.Updating.pick(values), inputs.stored_model(values)
    roles, how = {*model.info.names, "weight"}, inputs.events_for(values, model.info.implicit)
    events, names = inputs.weighed(spark, job.input, values, roles, how, model.info.names)
    views = None
    if job.views:
        views, own = inputs.weighed(
            spark, job.views, values, set(ID_ROLES), Events(), model.info.names
        )
        views = renamed(views, own, model.info.names)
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
    job, (spark, model) = options.Evaluating.pick(values), inputs.stored_model(values)
    rows, chosen = inputs.held_out(spark, job.input, values, model.info.implicit, model.info)
    print(json.dumps(evaluation.evaluate(model, rows, **vars(Judging.pick(values)), **chosen)))


def recommend(values: Values) -> None:
    listing, job = options.Listing.pick(values), options.Recommending.pick(values)
    spark, model = inputs.stored_model(values)
    ranked = (model.recommend if job.per == "user" else model.recommend_users)(
        listing.k,
        users=inputs.ids(spark, values, "users", model.info, "user"),
        items=inputs.ids(spark, values, "items", model.info, "item"),
        exclude_seen=job.exclude_seen,
        exclude=inputs.ids(spark, values, "exclude", model.info, *ID_ROLES),
        as_of=job.as_of,
    )
    _deliver(model, ranked, values, lists=True)


def similar(values: Values) -> None:
    listing = options.Listing.pick(values)
    spark, model = inputs.stored_model(values)
    items = inputs.ids(spark, values, "items", model.info, "item")
    among = inputs.ids(spark, values, "among", model.info, "item")
    _deliver(model, model.similar_items(listing.k, items=items, among=among), values, lists=True)


def explain(values: Values) -> None:
    job, (spark, model) = options.Questioning.pick(values), inputs.stored_model(values)
    if job.input:
        pairs, named = inputs.pairs(spark, job.input, values, model.info)
        chosen = {f"{side}_col": named[f"{side}_col"] for side in ID_ROLES}
    else:
        users, items = (inputs.ids(spark, values, f"{r}s", model.info, r) for r in ID_ROLES)
        k, kept = options.Listing.pick(values).k, model.tables.history is not None
        pairs, chosen = model.recommend(k, users=users, items=items, exclude_seen=kept), {}
    _deliver(model, model.explain(pairs, Explaining.pick(values).reasons, **chosen), values, True)


def predict(values: Values) -> None:
    job, (spark, model) = options.Predicting.pick(values), inputs.stored_model(values)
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
    print(gating.publish(spark, job.model, job.version, **held_out, **vars(Gating.pick(values))))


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
    print(json.dumps(forgetting.forget(spark, values["model"], users)))


def _deliver(model: Model, rows: DataFrame, values: Values, lists: bool) -> None:
    job = options.Scoring.pick(values)
    if (titles := inputs.titles(rows.sparkSession, values)) is not None:
        rows = with_titles(rows, titles, **vars(Titling.pick(values)))
    if job.output is None:
        rows.show(PRINTED_ROWS, truncate=False)
        return
    if lists:
        model.write_lists(rows, job.output, job.format)
    else:
        write_results(rows, job.output, job.format, model.format)
    announce(f"wrote {job.output}")
