"""A trained model: its tables, and what can be asked of them."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from mfspark import summary
from mfspark.checked import refuse_unknown
from mfspark.data.columns import as_options
from mfspark.data.parsing import moment, typed
from mfspark.data.selecting import columns_in, ids_in, renamed
from mfspark.errors import SettingError
from mfspark.scoring import times
from mfspark.scoring.cells import Ranker
from mfspark.scoring.explain import explain
from mfspark.scoring.fold_in import fold_in
from mfspark.scoring.predict import predict
from mfspark.scoring.ranking import Side, top_k
from mfspark.settings import Columns, Explaining, FoldingIn, Gating, Saving
from mfspark.store import results
from mfspark.store.publishing import save
from mfspark.store.versions import ModelStore
from mfspark.tables import ID_ROLES, ROLES, Info, Tables, fingerprint


@dataclass(frozen=True, repr=False)
class Model:
    tables: Tables
    version: str | None = None  # if it was loaded
    format: str = "delta"  # of the tables that it was loaded from
    _saves: list[tuple[str, str]] = field(default_factory=list, init=False, compare=False)

    @property
    def info(self) -> Info:
        """Settings, data counts and the iteration log."""
        return self.tables.info

    @property
    def user_factors(self) -> DataFrame:
        return self.tables.user_factors.select("id", "factors", "bias")

    @property
    def item_factors(self) -> DataFrame:
        return self.tables.item_factors.select("id", "factors", "bias")

    def __repr__(self) -> str:
        counts, kind = self.info.counts, "implicit" if self.info.implicit else "explicit"
        return (
            f"<mfspark.Model: {kind}, rank {self.info.settings['rank']}, {counts.users:,} users, "
            f"{counts.items:,} items, {counts.ratings:,} ratings>"
        )

    def _repr_html_(self) -> str:
        return summary.as_html(self.info, self._stored_as[0])

    def save(self, location: Any, format: str | None = None, **settings: Any) -> str:
        """Add a version at a path or a catalog name, make it current, and return its name.

        The format is "delta" or "parquet": by default, what the location holds, or else Delta.
        `settings` are run_id, data_time, publish, gate and max_fall; see docs/operations.md.
        """
        refuse_unknown(settings, [*Saving.names(), "gate", "max_fall"])
        store = ModelStore(self.tables.user_factors.sparkSession, location)
        tables = self.tables
        if self.version:  # a copy of a stored version is no update of another
            tables = replace(tables, info=replace(self.info, folded_into=None))
        version = save(store, tables, format, Saving.pick(settings), Gating.pick(settings))
        self._saves.append((version, store.format))
        return version

    @property
    def _stored_as(self) -> tuple[str | None, str]:
        """The version and the format that it last had in a store."""
        return self._saves[-1] if self._saves else (self.version, self.format)

    def write_lists(self, lists: DataFrame, location: Any, format: str | None = None) -> None:
        """Replace a table of recommendations or neighbours, marked with this model's version."""
        version, own_format = self._stored_as
        marked = lists.withColumn(results.VERSION_COLUMN, F.lit(version).cast("string"))
        results.write_lists(marked, location, format, own_format)

    def fold_in(
        self, events: DataFrame, *, views: DataFrame | None = None, **options: Any
    ) -> "Model":
        """A model that also knows these events. Their users and new items are solved; no more.

        `options` are stored and engine, and the names of columns; see docs/updating.md.
        """
        refuse_unknown(options, [*FoldingIn.names(), *Columns.names()])
        given = Columns.pick(options)
        roles = [
            role for role in ROLES if role != "value" or self.info.value_col or given.value_col
        ]
        names = self.columns_in(events, given, roles)
        if views is not None:
            views = self._pairs(views, Columns(), {role: names[role] for role in ID_ROLES})
        columns = Columns(**as_options(names, given))
        tables = fold_in(self.tables, events, views, columns, FoldingIn.pick(options))
        if tables is self.tables:
            return self
        # A retry that loads the current version may find its own result there.
        origin = None if self.version else self.info.fingerprint
        info = replace(
            tables.info,
            folded_into=self._stored_as[0] or self.info.folded_into,
            fingerprint=fingerprint(origin, tables.info.fingerprint),
        )
        return Model(replace(tables, info=info), None, self._stored_as[1])

    def explain(
        self,
        pairs: DataFrame,
        reasons: int = 3,
        *,
        user_col: str | None = None,
        item_col: str | None = None,
    ) -> DataFrame:
        """Each pair's score in parts: user_id, item_id, score, part, past_item_id, contribution.

        A temporal model's scores are those at the end of its data.
        """
        count = Explaining(reasons=reasons).reasons
        given, wanted = Columns(user_col=user_col, item_col=item_col), {r: r for r in ID_ROLES}
        return explain(self.tables, self._pairs(pairs, given, wanted), count)

    def predict(
        self,
        pairs: DataFrame,
        *,
        user_col: str | None = None,
        item_col: str | None = None,
        time_col: str | None = None,
        time_format: str | None = None,
        prediction_col: str = "prediction",
        source_col: str = "source",
    ) -> DataFrame:
        """Every row of `pairs`, with its prediction and where that came from.

        A temporal model predicts at each row's time, or without one at the end of its data.
        """
        given = Columns(user_col=user_col, item_col=item_col, time_col=time_col)
        names = self.columns_in(pairs, given, ["user", "item"] + ["time"] * self.info.temporal)
        time = None
        if "time" in names:
            time = typed(pairs, {"time": names["time"]}, time_format)["time"]
        return predict(self.tables, pairs, names, prediction_col, source_col, time)

    def recommend(
        self,
        k: int = 10,
        *,
        users: DataFrame | None = None,
        items: DataFrame | None = None,
        exclude_seen: bool = True,
        exclude: DataFrame | None = None,
        as_of: Any = None,
    ) -> DataFrame:
        """Each user's best items: user_id, item_id, rank, score, source.

        `as_of` is a time for a temporal model; by default, the end of its data.
        """
        model = self._at(as_of)
        sides = model._users(users, exclude_seen), model._items(items)
        ranked = self._top(self._ranker(k, users_ask=True), *sides, exclude, ("user", "item"))
        return ranked.withColumnsRenamed({"query": "user_id", "candidate": "item_id"})

    def recommend_users(
        self,
        k: int = 10,
        *,
        items: DataFrame | None = None,
        users: DataFrame | None = None,
        exclude_seen: bool = True,
        exclude: DataFrame | None = None,
        as_of: Any = None,
    ) -> DataFrame:
        """Each item's best users: item_id, user_id, rank, score, source."""
        model = self._at(as_of)
        sides = model._items(items), model._users(users, exclude_seen)
        ranked = self._top(self._ranker(k, users_ask=False), *sides, exclude, ("item", "user"))
        return ranked.withColumnsRenamed({"query": "item_id", "candidate": "user_id"})

    def similar_items(
        self, k: int = 10, *, items: DataFrame | None = None, among: DataFrame | None = None
    ) -> DataFrame:
        """Each item's nearest others by cosine: item_id, similar_item_id, rank, score, source."""
        ranker = Ranker.by_cosine(k, self.info.settings["rank"])
        ranked = self._top(ranker, self._items(items), self._items(among))
        return ranked.withColumnsRenamed({"query": "item_id", "candidate": "similar_item_id"})

    def judged_lists(
        self, k: int, truth: DataFrame, exclude_seen: bool, baseline: bool
    ) -> DataFrame:
        """For evaluation: lists for each `id` in `truth`, marked against its `relevant` items."""
        ranker = replace(self._ranker(k, users_ask=True), baseline=baseline)
        users = replace(self._users(None, exclude_seen), chosen=truth, judged=True)
        return self._top(ranker, users, self._items(None))

    def columns_in(
        self, frame: DataFrame, given: Columns, roles: Collection[str]
    ) -> dict[str, str]:
        return columns_in(frame, given, roles, self.info.names)

    def ids_in(self, frame: DataFrame | None, role: str) -> DataFrame | None:
        return None if frame is None else ids_in(frame, role, self.info.names)

    def _pairs(self, frame: DataFrame, given: Columns, wanted: dict[str, str]) -> DataFrame:
        return renamed(frame, self.columns_in(frame, given, wanted), wanted)

    def _at(self, time: Any) -> "Model":
        if time is None:
            return self
        if not self.info.temporal:
            raise SettingError("as_of needs a model trained with temporal. Leave it out.")
        when = moment(self.tables.user_factors.sparkSession, time, "as_of")
        return replace(self, tables=times.tables_at(self.tables, times.day_of(when)))

    def _ranker(self, k: int, users_ask: bool) -> Ranker:
        info = self.info
        ranker = Ranker(k, info.settings["rank"], users_ask, biased=info.has_biases)
        if info.implicit:
            return ranker
        return replace(ranker, offset=info.offset, scale=(info.lowest, info.highest))

    def _top(
        self,
        ranker: Ranker,
        queries: Side,
        candidates: Side,
        exclude: DataFrame | None = None,
        roles: tuple[str, ...] = (),
    ) -> DataFrame:
        if exclude is not None:
            wanted = dict(zip(roles, ("query", "candidate"), strict=True))
            exclude = self._pairs(exclude, Columns(), wanted)
        return top_k(ranker, queries, candidates, exclude, self.info.settings["worker_memory_mb"])

    def _users(self, chosen: DataFrame | None, exclude_seen: bool) -> Side:
        if exclude_seen and self.tables.history is None:
            raise SettingError(
                "This model was trained with keep_history off, so it cannot leave out seen items. "
                "Pass exclude_seen=False (--no-exclude-seen); recommendations then take any pairs "
                "to avoid as exclude."
            )
        counts, history = self.info.counts, self.tables.history if exclude_seen else None
        ids = self.ids_in(chosen, "user")
        return Side(self.tables.user_factors, counts.users, ids, history, counts.ratings)

    def _items(self, chosen: DataFrame | None) -> Side:
        return Side(self.tables.item_factors, self.info.counts.items, self.ids_in(chosen, "item"))


def load(spark: SparkSession, location: Any, version: str | None = None) -> Model:
    """The current version at a path or a catalog name, or the one of that name or run id."""
    store = ModelStore(spark, location)
    found = store.find(store.ledger(every_format=True), version)
    return Model(store.open(found), found.name, store.format)
