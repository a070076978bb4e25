"""Reading the tables that a command's flags name."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from mfspark.cli import options
from mfspark.cli.session import session_for
from mfspark.data.columns import STANDARD_NAMES, as_options, column, is_usual
from mfspark.data.events import weigh_events
from mfspark.data.interactions import roles_used
from mfspark.data.reading import read_table
from mfspark.data.selecting import renamed
from mfspark.errors import SettingError
from mfspark.estimators import ALS, SGD, Estimator
from mfspark.model import Model, load
from mfspark.settings import Columns, Events, Source
from mfspark.tables import ID_ROLES, Info

Values = dict[str, Any]


def stored_model(values: Values) -> tuple[SparkSession, Model]:
    job = options.Loading.pick(values)
    spark = session_for(values, writes_delta=values.get("format") == "delta")
    return spark, load(spark, job.model, job.version)


def for_fitting(spark: SparkSession, values: Values) -> tuple[Estimator, DataFrame, Values]:
    """The estimator, the ratings, and the other arguments of `fit`."""
    job = options.Fitting.pick(values)
    estimator = (SGD if job.algorithm == "sgd" else ALS).pick(values)
    roles, events = roles_used(estimator.model), events_for(values, estimator.model.implicit)
    ratings, names = weighed(spark, job.input, values, roles, events)

    def read_alike(location: str | None, own_roles: set[str], how: Events) -> DataFrame | None:
        if location is None:
            return None
        rows, own = weighed(spark, location, values, own_roles, how)
        return renamed(rows, own, names)

    more = {
        "validation": read_alike(job.validation, roles, _by_type(events)),
        "views": read_alike(job.views, set(ID_ROLES), Events()),
    }
    return estimator, ratings, more | as_options(names, Columns.pick(values))


def held_out(
    spark: SparkSession, location: str, values: Values, implicit: bool, info: Info | None
) -> tuple[DataFrame, Values]:
    """Rows to judge a model on, and the keywords that name their columns."""
    temporal = info.temporal if info else values.get("temporal", False)
    roles = {*ID_ROLES, "value", "weight", *["time"] * temporal}
    how = _by_type(events_for(values, implicit))
    rows, names = weighed(spark, location, values, roles, how, info.names if info else None)
    return rows, as_options(names, Columns.pick(values), roles)


def for_gate(
    spark: SparkSession, values: Values, implicit: bool, info: Info | None = None
) -> Values | None:
    """The keywords that give `publish` its held-out rows, if there are any."""
    if (location := options.Trying.pick(values).held_out) is None:
        return None
    rows, chosen = held_out(spark, location, values, implicit, info)
    return {"held_out": rows, **chosen}


def pairs(
    spark: SparkSession, location: str, values: Values, info: Info
) -> tuple[DataFrame, Values]:
    roles, columns = [*ID_ROLES, *["time"] * info.temporal], Columns.pick(values)
    rows, names = read_table(spark, location, columns, Source.pick(values), roles, info.names)
    return rows, as_options(names, columns, roles)


def ids(
    spark: SparkSession, values: Values, name: str, info: Info, *roles: str
) -> DataFrame | None:
    """The table that a flag names, with just the ids of these roles."""
    if (location := values.get(name)) is None:
        return None
    frame, names = read_table(spark, location, Columns(), Source.pick(values), roles, info.names)
    return renamed(frame, names, {role: info.names[role] for role in roles})


def titles(spark: SparkSession, values: Values) -> DataFrame | None:
    if (location := values.get("titles")) is None:
        return None
    return read_table(spark, location, Columns(), Source.pick(values), ())[0]


def every_id(spark: SparkSession, values: Values) -> DataFrame:
    """The users to forget. Nothing is guessed: without a named column, each line is one id."""
    location, columns, source = values["users"], Columns.pick(values), Source.pick(values)
    lines = replace(source, separator="\x1f", header=False)
    frame, names = read_table(
        spark, location, columns, source if columns.user_col else lines, ("user",)
    )
    first = [field for row in frame.head(1) for field in re.split("[,;|\t]", str(row[0]))]
    if not columns.user_col and any(map(is_usual, first)):
        frame, names = read_table(spark, location, columns, source, ("user",))
    return frame.select(column(names["user"]))


def events_for(values: Values, implicit: bool) -> Events:
    events = Events.pick(values)
    if (events.event_weights or events.half_life_days) and not implicit:
        raise SettingError("event_weights and half_life_days change values. Set implicit too.")
    return events


def weighed(
    spark: SparkSession,
    location: str,
    values: Values,
    roles: set[str],
    how: Events,
    known: Mapping[str, str] | None = None,
) -> tuple[DataFrame, dict[str, str]]:
    """Interactions with their events turned into values, and each role's column."""
    columns, roles = Columns.pick(values), roles | ({"time"} if how.half_life_days else set())
    rows, own = read_table(spark, location, columns, Source.pick(values), roles, known)
    if how == Events():
        return rows, own
    rows = weigh_events(rows, **vars(how), **as_options(own, columns))
    kept = [role for role, name in STANDARD_NAMES.items() if name in rows.columns]
    named = {role: own.get(role, "value") for role in kept}
    return rows.toDF(*named.values()), named


def _by_type(events: Events) -> Events:
    """Held-out rows are neither aged nor thinned."""
    return Events(event_col=events.event_col, event_weights=events.event_weights)
