"""Why pairs score as they do, in parts that add up to the score."""

from dataclasses import replace
from functools import partial

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_type

from mfspark import staging
from mfspark.blocks.chunks import HELD_OUT, TRAINING
from mfspark.blocks.cutting import ITEMS, MEMBERS, PLACES, RATINGS, ROWS, USERS
from mfspark.data.interactions import packed_type
from mfspark.data.parsing import as_id_type, type_of
from mfspark.engines.holding import hold
from mfspark.errors import SettingError
from mfspark.scoring.predict import predict
from mfspark.scoring.reasons import Reasons, combined
from mfspark.scoring.workshop import among, equation_settings, stored_rows, with_items, workshop
from mfspark.tables import Tables
from mfspark.training.folding import routed_items
from mfspark.training.history import Regression
from mfspark.training.regularisation import Guide

_NO_SHARES = "code int, past array<int>, shares array<double>, all double"


def explain(tables: Tables, pairs: DataFrame, count: int) -> DataFrame:
    """`pairs` has the columns user and item."""
    settings = equation_settings(tables.info, "explain")
    if tables.history is None:
        raise SettingError(
            "This model was trained with keep_history off, so it has no past items to name. "
            "Train it with keep_history on."
        )
    kind, names = type_of(tables.user_factors, "id"), {"user": "user", "item": "item"}
    scored = predict(tables, pairs.dropna().distinct(), names, "score", "source")
    static = F.col("bias") * int(settings.biases == "static")
    users = tables.user_factors.select(
        F.col("id").alias("own_user"),
        static.alias("static"),
        (F.col("popularity") > 0).alias("has_past"),
    )
    items = tables.item_factors.select(F.col("id").alias("own_item"), "code", "bias")
    for side, rows in ("user", users), ("item", items):
        own = as_id_type(F.col(side), type_of(pairs, side), type_of(rows, f"own_{side}"))
        scored = scored.join(rows, own == F.col(f"own_{side}"), "left")
    scored = hold(scored, eager=False).frame  # lists and samples are made once
    known = scored.where("source = 'model' AND has_past").select("own_user", "code")
    size = known.agg(F.approx_count_distinct("own_user"), F.count("*")).collect()[0]
    split = shares(tables, known.toDF("id", "item"), (size[0], size[1]), count)
    split = split.withColumn("own_user", F.col("user").cast(kind)).drop("user")
    parts = scored.join(split, ["own_user", "code"], "left").select(
        "user", F.col("item").alias("asked"), "score", F.inline(_parts(tables.info.offset))
    )
    past = with_items(parts.where("part = 'item'"), tables)
    others = parts.where("part != 'item' AND (contribution != 0 OR part = 'rest')").drop("code")
    named = {"user": "user_id", "asked": "item_id", "score": "score", "part": "part"}
    named |= {"item": "past_item_id", "contribution": "contribution"}
    rows = past.unionByName(others, allowMissingColumns=True)
    return rows.select(*(F.col(name).alias(alias) for name, alias in named.items()))


def _parts(offset: float) -> Column:
    def part(kind: str, share: Column, code: Column | None = None) -> Column:
        code = F.lit(None).cast("int") if code is None else code
        fields = {"part": F.lit(kind), "code": code, "contribution": share.cast("double")}
        return F.struct(*(field.alias(name) for name, field in fields.items()))

    score, every = F.col("score").cast("double"), F.coalesce("all", F.lit(0.0))
    base = F.when(F.col("source") == "model", offset + F.col("bias") + F.col("static"))
    base = base.otherwise(score)
    named = F.zip_with("past", "shares", lambda code, share: part("item", share, code))
    in_named = F.coalesce(F.aggregate("shares", F.lit(0.0), lambda s, x: s + x), F.lit(0.0))
    unnamed = F.when(F.abs(every - in_named) > 1e-12, every - in_named).otherwise(0)
    lumps = F.array(
        part("other items", unnamed), part("base", base), part("rest", score - base - every)
    )
    return F.coalesce(F.concat(named, lumps), lumps)


def shares(tables: Tables, pairs: DataFrame, size: tuple[int, int], count: int) -> DataFrame:
    """The past items that add most to pairs of a known user's `id` and an `item`'s code.

    `size` counts the pairs' users, roughly, and the pairs. In these blocks, codes are the ids.
    """
    assert tables.history is not None
    assert tables.info.priors is not None
    settings = replace(equation_settings(tables.info, "explain"), temporal=False)
    spark, kind = pairs.sparkSession, packed_type(type_of(pairs, "id"))
    if not size[1]:
        return spark.createDataFrame([], f"user {kind.simpleString()}, {_NO_SHARES}")
    ids = pairs.select("id")
    past = stored_rows(among(tables.history, ids, size[0]).drop("rated_on"))
    frames = {
        TRAINING: past.withColumnRenamed("code", "item"),
        HELD_OUT: pairs.toDF("user", "item").withColumn("value", F.lit(1.0)),
    }
    frames = {k: rows.withColumn("user", F.col("user").cast(kind)) for k, rows in frames.items()}
    own = replace(
        tables,
        user_factors=among(tables.user_factors, ids, size[0]),
        item_factors=tables.item_factors.withColumn("id", F.col("code")),
    )
    with workshop(own, frames, size, settings, lambda survey: None) as shop:
        objective, stored, counts = shop.objective, shop.stored, tables.info.counts
        mail, regression = routed_items(shop.scope, shop.blocks, objective, stored), None
        inputs = [
            shop.blocks.users.only(ROWS, MEMBERS, RATINGS),
            stored.known[USERS],
            mail[PLACES].only(PLACES),
            mail[ITEMS].only(*objective.channel(ITEMS).arriving),
        ]
        if settings.history_sides:
            regression = Regression(objective, USERS, (counts.users, counts.items))
            sent = shop.scope.run(
                regression.restore, shop.blocks.items.only(ROWS), stored.known[ITEMS]
            )
            inputs.append(sent.only(*regression.direction.arriving))
        gramian = stored.items.gramian if settings.implicit else None
        guide = Guide.stored(tables.info.priors, USERS, gramian)
        reasons = Reasons(objective, guide, counts.items, regression, count, to_arrow_type(kind))
        rows = shop.scope.engine.tabulate(partial(combined, reasons), reasons.schema, *inputs)
        return staging.as_frame(spark, rows)
