"""A model's tables with new events taken in, and nothing trained again."""

from dataclasses import replace

from numpy.typing import NDArray
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from mfspark import staging
from mfspark.blocks.chunks import STORED, TRAINING
from mfspark.compat import union
from mfspark.data.interactions import Interactions
from mfspark.data.parsing import as_id_type, type_of
from mfspark.engines.cluster import ClusterEngine
from mfspark.engines.holding import hold
from mfspark.errors import InputError, SettingError
from mfspark.scoring.workshop import among, equation_settings, stored_rows, with_items, workshop
from mfspark.settings import Columns, FoldingIn
from mfspark.tables import ID_ROLES, Tables, fingerprint
from mfspark.training.export import export
from mfspark.training.folding import Folding


def fold_in(
    tables: Tables, events: DataFrame, views: DataFrame | None, columns: Columns, how: FoldingIn
) -> Tables:
    info, settings = tables.info, equation_settings(tables.info, "fold-in", how.engine)
    if how.stored == "add" and settings.duplicates not in ("sum", "keep"):
        raise SettingError("stored='add' is for models that sum or keep duplicates. Leave it out.")
    data = Interactions.prepare(events, None, views, columns, settings)
    # Read once, since the users are picked from the rows before those are packed.
    held = {kind: hold(frame, eager=False) for kind, frame in data.frames.items()}
    try:
        data, size = _in_model_types(tables, replace(data, frames={k: held[k].frame for k in held}))
        if not size[1]:
            return tables
        ids = union(frame.select("user") for frame in data.frames.values())
        ids = data.with_original_ids(ids.toDF("id"), "user")
        users = among(tables.user_factors, ids, size[0])
        known = users.count()  # ids alone are quick to read, and newcomers need no more
        if known and tables.history is None and how.stored != "drop":
            raise InputError(
                f"{known:,} of these users are known, but the model was trained with "
                "keep_history off. Give all their events, and set stored to 'drop'."
            )
        own = replace(tables, user_factors=users if known else users.limit(0))
        history = among(tables.history, ids, size[0]) if known and tables.history else None
        frames, dropped = dict(data.frames), 0
        if known and how.stored == "drop":
            rows, number = history or users, F.size("items")
            if history is None:  # near enough: it counts only what an implicit user liked
                number = F.round(F.col("popularity") * info.counts.items).cast("long")
            dropped = rows.agg(F.sum(number)).collect()[0][0]
        elif history is not None:
            rows = with_items(stored_rows(history), tables)
            casts = {side: F.col(side).cast(type_of(frames[TRAINING], side)) for side in ID_ROLES}
            frames[STORED] = rows.withColumns(casts)
        with workshop(own, frames, size, settings, data.check, how.stored == "add") as shop:
            folding = Folding(shop.scope, shop.blocks, shop.objective, shop.stored, info.counts)
            state, census = folding.run(lambda: _user_gramian(tables)), shop.blocks.user_census
            ratings = info.counts.ratings + census.ratings - shop.survey.stored - dropped
            user_count, item_count = folding.rows
            info = replace(
                info,
                counts=replace(info.counts, users=user_count, items=item_count, ratings=ratings),
                weighted=info.weighted or bool(census.uneven),
                fingerprint=fingerprint(shop.survey.digest, how.stored),
            )
            exported = export(
                shop.scope.engine, shop.blocks, shop.objective, state, data.arrow_id_types,
                info.contents, folding.rows,
            )  # fmt: skip
            fresh = staging.as_tables(data, *exported, info)
    finally:
        for checkpoint in held.values():
            checkpoint.free()
    return _merged(tables, fresh, size[0] if known else 0)


def _in_model_types(tables: Tables, data: Interactions) -> tuple[Interactions, tuple[int, int]]:
    """The events with ids of the model's types, and about how many users and rows they have."""
    kinds = tuple(type_of(frame, "id") for frame in (tables.user_factors, tables.item_factors))
    rows = union(frame.select(*ID_ROLES, "value") for frame in data.frames.values())
    given = {side: F.col(side) for side in ID_ROLES}
    own = {
        s: as_id_type(given[s], type_of(rows, s), k) for s, k in zip(ID_ROLES, kinds, strict=True)
    }
    misfits = (F.max(F.when(own[s].isNull() & (F.trim(s) != ""), given[s])) for s in ID_ROLES)
    users, count, *examples = rows.agg(
        F.approx_count_distinct("user"), F.count("value"), *misfits
    ).collect()[0]
    for side, kind, example in zip(ID_ROLES, kinds, examples, strict=True):
        if example is not None:
            raise InputError(
                f"The model's {side} ids are of type {kind.simpleString()}, which cannot hold "
                f"{example!r}. Correct those rows, or train again on ids of a wider type."
            )
    return data.recast(own, kinds), (users, count)


def _user_gramian(tables: Tables) -> NDArray:
    users = tables.user_factors.select("id", "factors")
    with ClusterEngine(1) as cluster:
        return cluster.ingest(staging.offering(users, users, "id", 0, gramian=True)).total.gramian


def _merged(old: Tables, fresh: Tables, replaced: int) -> Tables:
    def merged(before: DataFrame, after: DataFrame) -> DataFrame:
        kept = among(before, after.select("id"), replaced, "left_anti") if replaced else before
        return after.unionByName(kept)

    history, before = fresh.history, old.history
    if history is not None and before is not None:
        if fresh.info.weighted and not old.info.weighted:
            before = before.withColumn("weights", F.expr("array_repeat(1F, size(items))"))
        history = merged(before, history)
    items = old.item_factors
    if fresh.info.counts.items > old.info.counts.items:
        items = fresh.item_factors.unionByName(items)
    return Tables(merged(old.user_factors, fresh.user_factors), items, history, fresh.info)
