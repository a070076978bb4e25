"""The speed of the models beyond plain ALS, and of evaluation."""

from collections.abc import Iterator
from typing import Any

from benchmarks import public, rivals
from benchmarks.bench import ITERATIONS, PLAIN_REG, RANK, Bench
from benchmarks.contenders import fit_ours
from benchmarks.measuring import Row, drain, measure
from benchmarks.peers import run_peer
from mfspark import SGD
from mfspark.evaluation import evaluate, split

VARIANTS: dict[str, dict[str, Any]] = {
    "plain": {},
    "static biases": {"biases": "static"},
    "non-negative": {"nonnegative": True},
    "history on users": {"history": "user"},
    "history on both": {"history": "both"},
    "temporal": {"temporal": True},
}
# Each user rates on 20 days of five years.
TIME = "1.5e9 + 86400 * pmod(xxhash64(user_id, pmod(xxhash64(user_id, item_id), 20)), 1826)"
GIBBS_DRAWS = 100  # myFM's default


def models(bench: Bench) -> Iterator[Row]:
    """On the cluster engine."""
    ratings, plain = bench.read("large"), 0.0
    fit_ours(ratings, engine="cluster", rank=RANK, iterations=2)
    for case, settings in (VARIANTS | {"SGD": {"kind": SGD}}).items():
        rows = ratings.selectExpr("*", f"{TIME} AS time") if case == "temporal" else ratings
        row, _ = fit_ours(rows, engine="cluster", rank=RANK, iterations=6, **settings)
        plain = plain or row["per iteration"]
        yield {"case": case, **row, "times plain": row["per iteration"] / plain}


def rivalry(bench: Bench) -> Iterator[Row]:
    """In one process."""
    case = "large: an iteration, an SGD epoch"
    theirs, _ = run_peer("implicit", bench.path("large"), RANK, PLAIN_REG, ITERATIONS // 2)
    yield {"case": case, "contender": "implicit", "seconds": theirs["per iteration"]}
    row, _ = fit_ours(bench.read("large"), kind=SGD, engine="memory", rank=RANK, iterations=10)
    yield {"case": case, "contender": "mfspark", "seconds": row["per iteration"]}

    train, test = public.held_out(public.read(bench.spark, "ml-1m"))

    def ours(**settings: Any) -> tuple[Row, float]:
        row, model = fit_ours(train, 3, **settings)
        return row, evaluate(model, test, ranking=False)["rmse"]

    case = "ml-1m: an SGD epoch at rank 100"
    rmse, seconds = rivals.surprise_fit("SVD", train, test, n_epochs=20)
    yield {"case": case, "contender": "Surprise", "seconds": seconds / 20, "test RMSE": rmse}
    row, rmse = ours(kind=SGD, rank=100, iterations=20)
    yield {"case": case, "contender": "mfspark", "seconds": row["per iteration"], "test RMSE": rmse}

    case = "ml-1m: a fit with both histories"
    rmse, seconds = rivals.myfm_fit(train, test, 32, GIBBS_DRAWS)
    yield {"case": case, "contender": "myFM", "seconds": seconds, "test RMSE": rmse}
    row, rmse = ours(history="both")
    yield {"case": case, "contender": "mfspark", "seconds": row["seconds"], "test RMSE": rmse}


def judging(bench: Bench) -> Iterator[Row]:
    for name in "small", "large":
        train, test = (part.localCheckpoint() for part in split(bench.read(name), test_share=0.1))
        for kind in "implicit", "ratings":
            _, model = fit_ours(train, rank=RANK, iterations=3, implicit=kind == "implicit")
            works: dict[str, Any] = {
                "recommend": lambda model=model: drain(model.recommend(10)),
                "evaluate": lambda model=model, test=test: evaluate(model, test),
            }
            seconds = {
                verb: measure(bench.spark, work, 3)[0]["seconds"] for verb, work in works.items()
            }
            yield {"case": f"{name}, {kind}", **seconds}
