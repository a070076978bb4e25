"""Scores for given pairs, as two joins and a dot product in Spark SQL."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from mfspark.compat import dot
from mfspark.data.columns import column
from mfspark.data.parsing import common_id_type, type_of
from mfspark.errors import InputError
from mfspark.scoring import times
from mfspark.tables import Tables

BROADCAST_BYTES = 32 << 20
_USER, _ITEM = "_mfspark_user", "_mfspark_item"


def predict(
    tables: Tables,
    pairs: DataFrame,
    names: dict[str, str],
    prediction_col: str,
    source_col: str,
    time: Column | None = None,
) -> DataFrame:
    """`time`, a timestamp for each pair, is for temporal models."""
    for keyword, name in ("prediction_col", prediction_col), ("source_col", source_col):
        if name.lower() in map(str.lower, pairs.columns):
            raise InputError(
                f"The pairs already have a column {name!r}. Drop it, or give the new one "
                f"another name with {keyword} (--{keyword.replace('_', '-')})."
            )
    info, rank = tables.info, tables.info.settings["rank"]
    users, items = (
        frame if time is not None else frame.select("id", "factors", "bias", "popularity")
        for frame in (tables.user_factors, tables.item_factors)
    )
    numbers = info.counts.users * rank + (0 if time is None else 2 * info.counts.ratings)
    joined = _join(pairs, names["user"], users, _USER, numbers)
    joined = _join(joined, names["item"], items, _ITEM, info.counts.items * rank)

    user, item, spark = F.col(_USER), F.col(_ITEM), pairs.sparkSession
    known, product = (
        user.isNotNull() & item.isNotNull(),
        dot(spark, user["factors"], item["factors"]),
    )
    user_bias, item_bias = user["bias"], item["bias"]
    if time is not None:
        day = times.day_of(time)
        product += times.drift_share(user, day) * dot(spark, user["drift"], item["factors"])
        user_bias, item_bias = times.user_bias(user, day), times.item_bias(info, item, day)
    if info.implicit:
        score = F.when(known, product).otherwise(_or_zero(item["popularity"]))
    else:
        biases = _or_zero(user_bias) + _or_zero(item_bias)
        score = F.when(known, product + info.offset).otherwise(info.mean) + biases
        score = F.least(F.greatest(score, F.lit(info.lowest)), F.lit(info.highest))
    source = F.when(known, "model").otherwise("popularity" if info.implicit else "bias")
    added = {prediction_col: score.cast("float"), source_col: source}
    return joined.withColumns(added).drop(_USER, _ITEM)


def _join(pairs: DataFrame, name: str, factors: DataFrame, alias: str, numbers: int) -> DataFrame:
    kind = common_id_type(type_of(pairs, name), type_of(factors, "id"))
    rows = factors.select(F.struct("*").alias(alias))
    if 4 * numbers < BROADCAST_BYTES:  # spares a shuffle of the pairs with their vectors
        rows = rows.hint("broadcast")
    return pairs.join(rows, column(name).cast(kind) == F.col(alias)["id"].cast(kind), "left")


def _or_zero(value: Column) -> Column:
    return F.coalesce(value, F.lit(0.0))
