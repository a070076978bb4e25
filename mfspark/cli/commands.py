"""One function for each command."""

from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from mfspark.als import ALS
from mfspark.cli import options
from mfspark.cli.session import SHORT_JOB, embedded_session, get_session, on_platform
from mfspark.data.columns import column
from mfspark.data.interactions import roles_used
from mfspark.data.locations import as_text, is_catalog_name
from mfspark.data.parsing import type_of
from mfspark.data.reading import read_table
from mfspark.data.synthetic import play_counts
from mfspark.errors import SettingError
from mfspark.model import Model, load
from mfspark.settings import Columns, Source
from mfspark.store.results import write_results
from mfspark.store.versions import ModelStore
from mfspark.training.progress import announce

Values = dict[str, Any]
PRINTED_ROWS = 20
SMALL_BYTES = 16 << 20
_LOCATIONS = ("input", "validation", "model", "output", "users", "items", "among", "exclude")


def train(values: Values) -> None:
    job, als = options.Training.pick(values), ALS.pick(values)
    columns, source, roles = Columns.pick(values), Source.pick(values), roles_used(als)
    spark = _session(values, writes_delta=job.format != "parquet")
    ratings, names = read_table(spark, job.input, columns, source, roles)
    validation = None
    if job.validation:
        held_out, own_names = read_table(spark, job.validation, columns, source, roles)
        validation = held_out.withColumnsRenamed(
            {name: names[role] for role, name in own_names.items() if role in names}
        )
    id_types = [type_of(ratings, names[side]).simpleString() for side in ("user", "item")]
    ModelStore(spark, job.model).check_writable(job.format, id_types)
    chosen = {f"{role}_col": names.get(role, "") for role in roles}
    model = als.fit(ratings, validation, time_format=columns.time_format, **chosen)
    version = model.save(job.model, job.format)
    announce(f"saved {model!r} to {job.model}", als.progress)
    print(version)


def recommend(values: Values) -> None:
    listing, job = options.Listing.pick(values), options.Recommending.pick(values)
    spark, model = _load(values)
    exclude = None
    if job.exclude:
        pairs, names = read_table(spark, job.exclude, Columns(), Source(), ("user", "item"))
        exclude = pairs.select(*map(column, names.values())).toDF(*names)
    ranked = (model.recommend if job.per == "user" else model.recommend_users)(
        listing.k,
        users=_ids(spark, job.users, "user"),
        items=_ids(spark, listing.items, "item"),
        exclude_seen=job.exclude_seen,
        exclude=exclude,
    )
    _deliver(ranked, values)


def similar(values: Values) -> None:
    listing, among = options.Listing.pick(values), options.Comparing.pick(values).among
    spark, model = _load(values)
    items = _ids(spark, listing.items, "item")
    _deliver(model.similar_items(listing.k, items=items, among=_ids(spark, among, "item")), values)


def predict(values: Values) -> None:
    job, columns = options.Predicting.pick(values), Columns.pick(values)
    spark, model = _load(values)
    pairs, names = read_table(spark, job.input, columns, Source.pick(values), ("user", "item"))
    scored = model.predict(
        pairs,
        user_col=names["user"],
        item_col=names["item"],
        prediction_col=job.prediction_col,
        source_col=job.source_col,
    )
    _deliver(scored, values)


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


def _session(values: Values, writes_delta: bool) -> SparkSession:
    if on_platform():
        return get_session()
    for name in ("model", "output"):
        if is_catalog_name(location := values.get(name) or ""):
            raise SettingError(
                f"{location} reads as a catalog name, but embedded Spark keeps no catalog. Write "
                f"./{location} if you mean a path, or run by spark-submit or Spark Connect."
            )
    # Delta's jars are a download, so a job on local Parquet and text does without them.
    paths = [as_text(values[name]) for name in _LOCATIONS if values.get(name)]
    logs = (Path(path, folder, "_delta_log") for path in paths for folder in ("", "versions"))
    remote = any("://" in path for path in paths)
    delta = writes_delta or remote or any(map(Path.exists, logs))
    return embedded_session(
        delta, SHORT_JOB if _is_small(values.get("input") or values["model"]) else None
    )


def _is_small(location: str) -> bool:
    path = Path(as_text(location))
    sizes = accumulate(file.stat().st_size for file in chain([path], path.rglob("*")))
    return path.exists() and all(size < SMALL_BYTES for size in sizes)


def _load(values: Values) -> tuple[SparkSession, Model]:
    job = options.Scoring.pick(values)
    spark = _session(values, writes_delta=job.format == "delta")
    return spark, load(spark, job.model, job.version)


def _ids(spark: SparkSession, location: str | None, role: str) -> DataFrame | None:
    if location is None:
        return None
    frame, names = read_table(spark, location, Columns(), Source(), (role,))
    return frame.select(column(names[role]))


def _deliver(rows: DataFrame, values: Values) -> None:
    job = options.Scoring.pick(values)
    if job.output is None:
        rows.show(PRINTED_ROWS, truncate=False)
        return
    write_results(rows, job.output, job.format, ModelStore(rows.sparkSession, job.model).format())
    announce(f"wrote {job.output}")
