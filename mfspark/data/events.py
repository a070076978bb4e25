"""From a log of events to values: weights by type, decay by age, and minimum counts."""

import math
import time
from collections.abc import Mapping
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from mfspark.blocks.stamps import ALL_IN_1970, DAYS_IN_1970, SECONDS_IN_DAY
from mfspark.checked import refuse_unknown
from mfspark.data.columns import STANDARD_NAMES, column, find_columns, missing_column
from mfspark.data.parsing import check_frame, typed
from mfspark.errors import EXAMPLES, InputError, SettingError
from mfspark.settings import Columns, Events
from mfspark.tables import ROLES


def weigh_events(events: DataFrame, **options: Any) -> DataFrame:
    """The columns of `read_interactions`, from any DataFrame.

    `options` are event_weights, half_life_days, min_user_count and min_item_count, and the names
    of columns; see docs/input.md.
    """
    refuse_unknown(options, [*Events.names(), *Columns.names()])
    check_frame(events)
    how, columns = Events.pick(options), Columns.pick(options)
    names = find_columns(events.columns, columns)
    fields = typed(events, names, columns.time_format)
    if how.event_weights:
        fields["value"] = fields.get("value", F.lit(1.0)) * _by_type(events, how)
    if how.half_life_days:
        if "time" not in fields:
            raise missing_column(events.columns, "time", " half_life_days needs it.")
        seconds = fields["time"].cast("double")
        latest = events.agg(F.max(seconds)).collect()[0][0]
        if latest is not None and latest < DAYS_IN_1970 * SECONDS_IN_DAY:
            raise InputError(ALL_IN_1970)
        if latest is not None and latest > time.time() + 2 * SECONDS_IN_DAY:
            raise InputError(
                f"Column {names['time']!r} has times in the future, up to "
                f"{time.strftime('%Y-%m-%d', time.gmtime(latest))}, beside which half_life_days "
                "would leave little of the other rows. Correct those rows, or filter them out."
            )
        age = F.lit(latest).cast("double") - seconds
        decay = F.pow(0.5, age / (how.half_life_days * SECONDS_IN_DAY))
        fields["value"] = fields.get("value", F.lit(1.0)) * decay
    rows = events.select(*(fields[r].alias(STANDARD_NAMES[r]) for r in ROLES if r in fields))
    rows = _without_rare(rows, "item_id", "user_id", how.min_item_count)
    return _without_rare(rows, "user_id", "item_id", how.min_user_count)


def _by_type(events: DataFrame, how: Events) -> Column:
    weights = _parsed(how.event_weights or "")
    name = find_columns(events.columns, how, ["event"]).get("event")
    if name is None:
        raise missing_column(events.columns, "event", " event_weights needs it.")
    kind = F.nullif(F.lower(F.trim(column(name).cast("string"))), F.lit(""))
    unlisted = events.select(kind).where(~kind.isin(list(weights))).distinct().head(EXAMPLES)
    if unlisted:
        raise InputError(
            f"Column {name!r} has events without a weight, such as {[row[0] for row in unlisted]}. "
            "Add them to event_weights; a weight of 0 ignores one."
        )
    # Without a weight a row is skipped, and so does not count as seen either.
    return F.coalesce(F.lit(None), *(F.when(kind == own, w) for own, w in weights.items() if w))


def _parsed(weights: str | Mapping[str, float]) -> dict[str, float]:
    try:
        pairs = (
            weights.items()
            if isinstance(weights, Mapping)
            else (part.rsplit("=", 1) for part in weights.split(","))
        )
        parsed = {str(kind).strip().lower(): float(weight) for kind, weight in pairs}
    except (TypeError, ValueError):
        parsed = {}
    if not any(parsed.values()) or not all(map(math.isfinite, parsed.values())):
        raise SettingError(f"event_weights cannot be {weights!r}. Write, say, 'view=1,buy=5'.")
    return parsed


def _without_rare(rows: DataFrame, own: str, other: str, least: int) -> DataFrame:
    if least <= 1:
        return rows
    counts = rows.dropna(subset="value") if "value" in rows.columns else rows
    counts = counts.groupBy(own).agg(F.count_distinct(other).alias("count"))
    return rows.join(counts.where(F.col("count") < least), own, "left_anti").select(rows.columns)
