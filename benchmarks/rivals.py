"""Other libraries with their default settings, as peers in accuracy."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from pyspark.ml.recommendation import ALS as MLlibALS
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from threadpoolctl import threadpool_limits

from benchmarks.measuring import timed
from mfspark import Model

COLUMNS = ["user_id", "item_id", "value"]


def _pandas(rows: DataFrame) -> pd.DataFrame:
    return rows.select(COLUMNS).toArrow().to_pandas()


def _rmse(predictions: Any, train: pd.DataFrame, test: pd.DataFrame) -> float:
    errors = np.clip(predictions, train.value.min(), train.value.max()) - test.value.to_numpy()
    return float(np.sqrt(np.mean(errors**2)))


def surprise_fit(
    name: str, train: DataFrame, test: DataFrame, **settings: Any
) -> tuple[float, float]:
    """Test RMSE, and the seconds that fitting took."""
    import surprise

    rows, held = (_pandas(part) for part in (train, test))
    reader = surprise.Reader(rating_scale=(rows.value.min(), rows.value.max()))
    trainset = surprise.Dataset.load_from_df(rows, reader).build_full_trainset()
    settings |= {"verbose": False} if name == "BaselineOnly" else {"random_state": 0}
    seconds, model = timed(lambda: getattr(surprise, name)(**settings).fit(trainset))
    pairs = zip(held.user_id, held.item_id, strict=True)
    return _rmse([model.predict(*pair).est for pair in pairs], rows, held), seconds


def myfm_fit(train: DataFrame, test: DataFrame, rank: int, draws: int) -> tuple[float, float]:
    """Gibbs sampling with histories on both sides: test RMSE, and the seconds of sampling."""
    from myfm import MyFMRegressor, RelationBlock

    rows, held = (_pandas(part) for part in (train, test))
    codes = [pd.factorize(pd.concat([rows[name], held[name]]))[0] for name in COLUMNS[:2]]
    users, items = (int(side.max()) + 1 for side in codes)
    pairs = tuple(side[: len(rows)] for side in codes)
    pattern = sp.csr_matrix((np.ones(len(rows)), pairs), (users, items))
    features = [
        sp.hstack([sp.identity(m.shape[0]), sp.diags(np.diff(m.indptr).clip(1) ** -0.5) @ m], "csr")
        for m in (pattern, pattern.T.tocsr())
    ]
    known, wanted = (
        [RelationBlock(side[part], block) for side, block in zip(codes, features, strict=True)]
        for part in (slice(len(rows)), slice(len(rows), None))
    )
    model, groups = MyFMRegressor(rank, random_seed=0), [users, items, items, users]
    seconds, _ = timed(
        lambda: model.fit(None, rows.value.to_numpy(), known, n_iter=draws, group_shapes=groups)
    )
    return _rmse(model.predict(None, wanted), rows, held), seconds


def _numbered(train: DataFrame) -> tuple[pd.DataFrame, list[pd.Index]]:
    rows = _pandas(train).sort_values(COLUMNS)
    (rows["user_id"], users), (rows["item_id"], items) = (
        pd.factorize(rows[n]) for n in COLUMNS[:2]
    )
    return rows, [users, items]


def mllib_factors(train: DataFrame, implicit: bool) -> list[pd.DataFrame]:
    rows, ids = _numbered(train)
    model = MLlibALS(
        userCol="user_id", itemCol="item_id", ratingCol="value", implicitPrefs=implicit, seed=0,
        numUserBlocks=2, numItemBlocks=2,
    ).fit(train.sparkSession.createDataFrame(rows))  # fmt: skip
    sides = (
        side.sort("id").toArrow()["features"].to_pylist()
        for side in (model.userFactors, model.itemFactors)
    )
    return [_factors(own, np.array(side)) for own, side in zip(ids, sides, strict=True)]


def implicit_factors(train: DataFrame) -> list[pd.DataFrame]:
    from implicit.cpu.als import AlternatingLeastSquares

    rows, ids = _numbered(train)
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(random_state=0)
        model.fit(sp.csr_matrix((rows.value, (rows.user_id, rows.item_id))), show_progress=False)
    return [
        _factors(*pair) for pair in zip(ids, (model.user_factors, model.item_factors), strict=True)
    ]


def _factors(ids: pd.Index, matrix: Any) -> pd.DataFrame:
    return pd.DataFrame({"id": ids, "theirs": list(matrix.astype(np.float32))})


def with_factors(model: Model, factors: list[pd.DataFrame]) -> Model:
    """A peer's factors in our model without biases, so that the same code judges both."""
    tables, rank = model.tables, len(factors[0].theirs[0])
    users, items = (
        ours.join(ours.sparkSession.createDataFrame(theirs), "id")
        .withColumn("factors", F.col("theirs").cast("array<float>"))
        .drop("theirs")
        for ours, theirs in zip((tables.user_factors, tables.item_factors), factors, strict=True)
    )
    info = replace(tables.info, settings=tables.info.settings | {"rank": rank})
    return Model(replace(tables, user_factors=users, item_factors=items, info=info))
