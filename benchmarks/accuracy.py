"""The tables of docs/accuracy.md. Nothing here chooses a setting on test data."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from benchmarks import public, rivals
from benchmarks.bench import Bench
from benchmarks.measuring import Row
from mfspark import ALS, SGD, Model
from mfspark.estimators import Estimator
from mfspark.evaluation import evaluate, tune

RATING_MODELS: dict[str, Callable[..., Estimator]] = {
    "`ALS()`": ALS,
    '`ALS(history="user")`': partial(ALS, history="user"),
    '`ALS(history="both")`': partial(ALS, history="both"),
    '`ALS(biases="static")`': partial(ALS, biases="static"),
    "`ALS(nonnegative=True)`": partial(ALS, nonnegative=True),
    "`SGD()`": SGD,
}
IMPLICIT_GRID = {"rank": [32, 64, 128, 256], "reg": [0.05, 0.15, 0.4], "alpha": [0.4, 1.5]}


def held_out_rmse(kind: Callable[..., Estimator], train: DataFrame, test: DataFrame) -> float:
    return kind(progress=False).fit(train, test).info.log[-1].validation_rmse or 0


def _errors(model: Model, test: DataFrame) -> dict[str, Any]:
    return evaluate(model, test, ranking=False)


def _baseline_rmse(train: DataFrame, test: DataFrame) -> float:
    model = ALS(rank=1, iterations=1, progress=False).fit(train)
    return _errors(model, test)["baseline"]["rmse"]


def _mllib_rmse(train: DataFrame, test: DataFrame) -> float:
    ours = ALS(rank=1, iterations=1, biases="none", progress=False).fit(train)
    return _errors(rivals.with_factors(ours, rivals.mllib_factors(train, False)), test)["rmse"]


def _surprise_rmse(name: str, train: DataFrame, test: DataFrame) -> float:
    return rivals.surprise_fit(name, train, test)[0]


def ratings(bench: Bench) -> Iterator[Row]:
    splits = {"ML-100K": public.ml_100k_folds(bench.spark)} | {
        title: [public.held_out(public.read(bench.spark, title.lower()))]
        for title in ("ML-1M", "MovieTweetings")
    }
    contenders: dict[str, Callable[..., float]] = {
        **{name: partial(held_out_rmse, kind) for name, kind in RATING_MODELS.items()},
        "damped means": _baseline_rmse,
        "MLlib ALS": _mllib_rmse,
        **{f"Surprise {n}": partial(_surprise_rmse, n) for n in ("BaselineOnly", "SVD", "SVDpp")},
    }
    for name, rmse in contenders.items():
        yield {"case": name} | {
            f"{title} RMSE": statistics.mean(rmse(*parts) for parts in folds)
            for title, folds in splits.items()
            if (name, title) != ("Surprise SVDpp", "ML-1M")  # it would double the run
        }


def temporal(bench: Bench) -> Iterator[Row]:
    for name in "ml-100k", "ml-latest-small", "netflix-sample":
        rows = public.read(bench.spark, name)
        for by in "hash", "time":
            train, test = public.held_out(rows, by=by)
            figures = _errors(ALS(temporal=True, progress=False).fit(train), test)
            timeless = held_out_rmse(partial(ALS, history="user"), train, test)
            yield {
                "case": f"{name}, by {by}",
                "cold rows": f"{figures['cold_rows'] / figures['rows']:.0%}",
                "baseline RMSE": figures["baseline"]["rmse"],
                "SVD++ RMSE": timeless,
                "timeSVD++ RMSE": figures["rmse"],
                "gain in RMSE": timeless - figures["rmse"],
            }


def implicit(bench: Bench) -> Iterator[Row]:
    for name in "lastfm-2k", "online-retail", "ncf-ml-1m":
        train, test = public.feedback(bench.spark, name)
        estimator = ALS(implicit=True, progress=False)
        model, best = estimator.fit(train), tune(estimator, train, IMPLICIT_GRID).best
        others = {
            "MLlib": rivals.with_factors(model, rivals.mllib_factors(train, True)),
            "implicit": rivals.with_factors(model, rivals.implicit_factors(train)),
            "tuned": best.fit(train),
        }
        figures = evaluate(model, test)
        yield {
            "case": name,
            "default NDCG": figures["ndcg@10"],
            "popularity NDCG": figures["baseline"]["ndcg@10"],
            **{f"{who} NDCG": evaluate(other, test)["ndcg@10"] for who, other in others.items()},
            "tuned settings": ", ".join(f"{key} {getattr(best, key)}" for key in IMPLICIT_GRID),
        }


def sampled(bench: Bench) -> Iterator[Row]:
    train, _ = public.feedback(bench.spark, "ncf-ml-1m")
    for rank in 64, 192:
        model = ALS.pick(public.RENDLE | {"rank": rank, "progress": False}).fit(train)
        hit_rate, ndcg = public.among_negatives(model)
        yield {"case": f"rank {rank}", "HR@10": hit_rate, "NDCG@10": ndcg}
