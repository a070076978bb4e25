"""The public data sets under MFSPARK_DATA, as training and test frames."""

import os
import tomllib
from pathlib import Path

import numpy as np
from pyspark.sql import DataFrame, SparkSession

import mfspark
from mfspark.evaluation import split

Parts = tuple[DataFrame, DataFrame]
RENDLE = tomllib.loads((Path(__file__).parents[1] / "conf/rendle.toml").read_text())
FILES = {
    "ml-100k": "ml-100k/u.data",
    "ml-1m": "ml-1m/ratings.dat",
    "ml-latest-small": "ml-latest-small/ratings.csv",
    "movietweetings": "movietweetings-100k/ratings.dat",
    "netflix-sample": "netflix-sample/ratings.txt",
    "lastfm-2k": "lastfm-2k/user_artists.dat",
    "online-retail": "online-retail/online_retail.csv.gz",
}


def folder() -> Path:
    if "MFSPARK_DATA" not in os.environ:
        raise SystemExit("Set MFSPARK_DATA to the folder of public data sets.")
    return Path(os.environ["MFSPARK_DATA"]).absolute()


def read(spark: SparkSession, name: str) -> DataFrame:
    """`name` is one of FILES, or a file under the folder."""
    return mfspark.read_interactions(spark, folder() / FILES.get(name, name)).localCheckpoint()


def held_out(frame: DataFrame, **how: object) -> Parts:
    train, test = (part.localCheckpoint() for part in split(frame, **how))
    return train, test


def ml_100k_folds(spark: SparkSession) -> list[Parts]:
    names = (f"ml-100k/u{fold}" for fold in range(1, 6))
    return [(read(spark, f"{name}.base"), read(spark, f"{name}.test")) for name in names]


def feedback(spark: SparkSession, name: str) -> Parts:
    """Implicit data: the publishers' split of ncf-ml-1m, and otherwise 80/20 by hash."""
    if name == "ncf-ml-1m":
        train, test = (read(spark, f"{name}/ml-1m.{part}.rating") for part in ("train", "test"))
        return train, test
    rows = read(spark, name).dropna(subset="user_id")
    summed = rows.groupBy("user_id", "item_id").sum("value").toDF("user_id", "item_id", "value")
    return held_out(summed)


def among_negatives(model: mfspark.Model) -> tuple[float, float]:
    """HR@10 and NDCG@10 of each ncf-ml-1m user's held-out item among their 99 sampled others."""
    users, items = np.zeros((2, 6040, model.info.settings["rank"]))
    for matrix, factors in (users, model.user_factors), (items, model.item_factors):
        rows = factors.toArrow().to_pydict()
        matrix[list(map(int, rows["id"]))] = rows["factors"]
    text = (folder() / "ncf-ml-1m/ml-1m.test.negative").read_text()
    cases = np.loadtxt(text.translate(str.maketrans("(),", "   ")).splitlines(), int)
    scores = np.take_along_axis(users[cases[:, 0]] @ items.T, cases[:, 1:], axis=1)
    ahead = (scores[:, 1:] > scores[:, :1]).sum(axis=1)
    return float(np.mean(ahead < 10)), float(np.mean((ahead < 10) / np.log2(ahead + 2)))
