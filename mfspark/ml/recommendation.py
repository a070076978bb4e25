"""The two classes of pyspark.ml.recommendation. Their parameters and setters are MLlib's own."""

from collections.abc import Callable
from typing import Any, TypeVar

from pyspark.ml import Estimator, Model
from pyspark.ml import recommendation as mllib
from pyspark.ml.param import Params
from pyspark.ml.util import MLReadable, MLReader, MLWritable, MLWriter
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from mfspark import estimators
from mfspark.checked import refuse_unknown
from mfspark.compat import MLLIB_CASTS_IDS
from mfspark.data.columns import column, find_columns
from mfspark.data.locations import as_text
from mfspark.data.parsing import as_id_type, type_of
from mfspark.errors import SettingError
from mfspark.ml import folders
from mfspark.ml.exchange import plain_model
from mfspark.settings import Columns

Kind = TypeVar("Kind", bound=type)
_KEYS, _SOURCE = ("_mfspark_user_id", "_mfspark_item_id"), "_mfspark_source"
_INTS = -(2**31), 2**31 - 1


def _with_setters_of(original: type) -> Callable[[Kind], Kind]:
    def decorate(kind: Kind) -> Kind:
        for name, method in vars(original).items():
            if name.startswith("set"):
                setattr(kind, name, method)
        return kind

    return decorate


class _Persistent(Params, MLReadable, MLWritable):
    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader:
        return _Reader(cls)


@_with_setters_of(mllib.ALS)
class ALS(Estimator, mllib._ALSParams, _Persistent):
    def __init__(self, **params: Any) -> None:
        super().__init__()
        refuse_unknown(params, [param.name for param in self.params])
        self._setDefault(seed=0)
        self._set(**params)

    def _fit(self, dataset: DataFrame) -> "ALSModel":
        _drops_cold_rows(self)
        names = {"user": self.getUserCol(), "item": self.getItemCol()}
        ids = [_ids(dataset, _name(dataset, name, role)) for role, name in names.items()]
        rating = self.getRatingCol()
        value = column(_name(dataset, rating, "value")) if rating else F.lit(1.0)
        given = [self.getOrDefault(p) for p in ("numUserBlocks", "numItemBlocks") if self.isSet(p)]
        fitted = estimators.ALS(
            rank=self.getRank(),
            iterations=self.getMaxIter(),
            reg=self.getRegParam(),
            implicit=self.getImplicitPrefs(),
            alpha=self.getAlpha(),
            nonnegative=self.getNonnegative(),
            seed=self.getSeed() % 2**63,
            blocks=max(given, default=None),
            biases="none",
            confidence="linear",
            duplicates="keep",
            keep_history=False,
            progress=False,
        ).fit(dataset.select(*ids, value).toDF("user", "item", "value"))
        factors = (_narrowed(side) for side in (fitted.user_factors, fitted.item_factors))
        model = ALSModel(next(factors), next(factors), self.getRank())
        return self._copyValues(model._resetUid(self.uid))


@_with_setters_of(mllib.ALSModel)
class ALSModel(Model, mllib._ALSModelParams, _Persistent):
    def __init__(self, users: DataFrame, items: DataFrame, rank: int) -> None:
        super().__init__()
        self._setDefault(userCol="user", itemCol="item", coldStartStrategy="nan")
        self.rank = rank
        self._adopt(users, items)

    def _adopt(self, users: DataFrame, items: DataFrame) -> None:
        self._factors, self._core = (users, items), plain_model(users, items, self.rank)

    @property
    def userFactors(self) -> DataFrame:
        return _never_null(self._factors[0])

    @property
    def itemFactors(self) -> DataFrame:
        return _never_null(self._factors[1])

    def recommendForAllUsers(self, numItems: int) -> DataFrame:
        return self._lists(True, numItems, None)

    def recommendForAllItems(self, numUsers: int) -> DataFrame:
        return self._lists(False, numUsers, None)

    def recommendForUserSubset(self, dataset: DataFrame, numItems: int) -> DataFrame:
        return self._lists(True, numItems, dataset)

    def recommendForItemSubset(self, dataset: DataFrame, numUsers: int) -> DataFrame:
        return self._lists(False, numUsers, dataset)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        name, known = self.getPredictionCol(), F.col(_SOURCE) == "model"
        names = _name(dataset, self.getUserCol(), "user"), _name(dataset, self.getItemCol(), "item")
        ids = {key: _ids(dataset, own) for key, own in zip(_KEYS, names, strict=True)}
        for own, side in zip(names, self._factors, strict=True):
            if MLLIB_CASTS_IDS and type_of(side, "id") == T.IntegerType():
                ids[own] = _ids(dataset, own, narrow=True)
        scored = self._core.predict(
            dataset.withColumns(ids),
            user_col=_KEYS[0],
            item_col=_KEYS[1],
            prediction_col=name,
            source_col=_SOURCE,
        )
        scored = scored.where(known) if _drops_cold_rows(self) else scored
        prediction = F.when(known, column(name)).otherwise(F.expr("float('nan')"))
        return scored.withColumn(name, _present(prediction, "float")).drop(_SOURCE, *_KEYS)

    def _lists(self, users_ask: bool, k: int, subset: DataFrame | None) -> DataFrame:
        order = 1 if users_ask else -1
        (own, other), (asker, _) = (
            (self.getUserCol(), self.getItemCol())[::order],
            ("user", "item")[::order],
        )
        chosen, known = None, self._factors[::order][0]
        if subset is not None:
            given = subset.select(_ids(subset, _name(subset, own, asker)).alias("id"))
            ids = as_id_type(F.col("id"), type_of(given, "id"), type_of(known, "id"))
            chosen = given.select(ids.alias("id")).join(known, "id", "left_semi")
        rank = self._core.recommend if users_ask else self._core.recommend_users
        ranked = rank(k, exclude_seen=False, **{f"{asker}s": chosen}).toDF(
            "own", "other", "rank", "score", "source"
        )
        # A zero vector scores 0 with everything, which the core marks as a fallback.
        entry = F.struct("rank", "other", F.expr("IF(source = 'model', score, 0F)").alias("score"))
        entries = F.array_sort(F.collect_list(entry))
        fields = [
            T.StructField(other, type_of(ranked, "other")),
            T.StructField("rating", T.FloatType()),
        ]
        lists = F.transform(entries, lambda e: F.struct(e["other"], e["score"]))
        lists = F.when(F.size(lists) > 0, lists.cast(T.ArrayType(T.StructType(fields))))
        grouped = ranked.groupBy("own").agg(lists.alias("recommendations"))
        return grouped.select(
            _present(F.col("own"), type_of(ranked, "own")).alias(own), "recommendations"
        )


class _Writer(MLWriter):
    def __init__(self, instance: _Persistent) -> None:
        super().__init__()
        self._instance = instance

    def save(self, path: str) -> None:
        instance, kind = self._instance, type(self._instance)
        metadata: dict[str, Any] = {
            "class": f"{kind.__module__}.{kind.__name__}",
            "uid": instance.uid,
        }
        for key, values in (
            ("paramMap", instance._paramMap),
            ("defaultParamMap", instance._defaultParamMap),
        ):
            metadata[key] = {param.name: value for param, value in values.items()}
        factors: tuple[DataFrame, ...] = ()
        adopt = None
        if isinstance(instance, ALSModel):
            metadata["rank"], factors, adopt = instance.rank, instance._factors, instance._adopt
        spark, overwrite = self.sparkSession, self.shouldOverwrite
        folders.write(spark, as_text(path), metadata, factors, overwrite, adopt)


class _Reader(MLReader):
    def __init__(self, kind: type[_Persistent]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> Any:
        spark, path, is_model = self.sparkSession, as_text(path), issubclass(self._kind, ALSModel)
        metadata = folders.read_metadata(spark, path, "ALSModel" if is_model else "ALS")
        given = (*folders.read_factors(spark, path), metadata["rank"]) if is_model else ()
        instance = self._kind(*given)._resetUid(metadata["uid"])
        instance._setDefault(**metadata.get("defaultParamMap", {}))
        return instance._set(**metadata["paramMap"])


def _drops_cold_rows(params: mllib._ALSModelParams) -> bool:
    if (strategy := params.getColdStartStrategy().lower()) not in ("nan", "drop"):
        raise SettingError(f"coldStartStrategy cannot be {strategy!r}. Set it to 'nan' or 'drop'.")
    return strategy == "drop"


def _name(frame: DataFrame, given: str, role: str) -> str:
    return find_columns(frame.columns, Columns(**{f"{role}_col": given}), [role])[role]


def _ids(frame: DataFrame, name: str, narrow: bool = False) -> Column:
    """Whole numbers may come as doubles, as from StringIndexer. If `narrow`, they become ints."""
    ids, kind = column(name), type_of(frame, name)
    if (
        not isinstance(kind, T.NumericType)
        or kind == T.IntegerType()
        or (isinstance(kind, T.IntegralType) and not narrow)
    ):
        return ids
    wanted, unfit, what = "long", ids % 1 != 0, "whole numbers"
    if narrow:
        wanted, unfit, what = "int", unfit | ~ids.between(*_INTS), "32-bit ids, as the model does"
    problem = F.concat(F.lit(f"Column {name!r} must hold {what}, not "), ids.cast("string"))
    return F.when(unfit, F.raise_error(problem).cast(wanted)).otherwise(ids.cast(wanted))


def _narrowed(side: DataFrame) -> DataFrame:
    """With MLlib's int ids, if they all fit."""
    kind, ids = type_of(side, "id"), F.col("id")
    if isinstance(kind, T.IntegralType) and not side.where(~ids.between(*_INTS)).head():
        ids = ids.cast("int")
    return side.select(ids, F.col("factors").alias("features"))


def _present(value: Column, kind: T.DataType | str) -> Column:
    """A value that is never null, in a column whose schema says so, as MLlib's do."""
    zero = {"float": F.expr("0F"), T.IntegerType(): F.lit(0)}.get(kind)
    return value if zero is None else F.coalesce(value, zero)


def _never_null(side: DataFrame) -> DataFrame:
    features = F.transform("features", lambda number: _present(number, "float"))
    return side.select(
        _present(F.col("id"), type_of(side, "id")).alias("id"), features.alias("features")
    )
