"""The single-process libraries, each in a process of its own, on all cores.

Each minimises the implicit objective with confidence 1 + value and a plain λ.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from benchmarks.measuring import Row, peak_megabytes, timed
from benchmarks.quality import Factors, Side
from mfspark.engines.resources import usable_cores


def _implicit(matrix: Any, rank: int, reg: float, iterations: int) -> tuple[Any, ...]:
    from implicit.cpu.als import AlternatingLeastSquares

    confidence = matrix.tocsr()
    confidence.data += 1
    model = AlternatingLeastSquares(rank, reg, iterations=iterations, num_threads=usable_cores())
    model.fit(confidence, show_progress=False)
    return model.user_factors, model.item_factors, model


def _irspack(matrix: Any, rank: int, reg: float, iterations: int) -> tuple[Any, ...]:
    from irspack import IALSRecommender

    model = IALSRecommender(
        matrix.tocsr(), n_components=rank, alpha0=1, reg=reg, nu=0, loss_type="ORIGINAL",
        train_epochs=iterations, n_threads=usable_cores(),
    ).learn()  # fmt: skip
    return model.get_user_embedding(), model.get_item_embedding(), model


def _cmfrec(matrix: Any, rank: int, reg: float, iterations: int) -> tuple[Any, ...]:
    from cmfrec import CMF_implicit

    model = CMF_implicit(
        k=rank, lambda_=reg, alpha=1, niter=iterations, nthreads=usable_cores(), use_float=True,
        finalize_chol=False, precompute_for_predictions=False, verbose=False,
    ).fit(matrix)  # fmt: skip
    return model.A_, model.B_, model


PEERS = {"implicit": _implicit, "irspack": _irspack, "cmfrec": _cmfrec}


def run_peer(name: str, path: Path, rank: int, reg: float, iterations: int) -> tuple[Row, Factors]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_run, name, path, rank, reg, iterations).result()


def _load(path: Path) -> Any:
    user, item, value = (column.to_numpy() for column in pq.read_table(path).columns)
    return sp.coo_matrix((value.copy(), (user, item)))


def _run(name: str, path: Path, rank: int, reg: float, iterations: int) -> tuple[Row, Factors]:
    fit = PEERS[name]
    fit(sp.identity(100, "float32", "coo"), rank, reg, 1)  # imports are not timed
    threadpool_limits(1, "blas")  # they run their own threads
    once, _ = timed(lambda: fit(_load(path), rank, reg, 1) and None)
    seconds, (users, items, model) = timed(lambda: fit(_load(path), rank, reg, iterations))
    row = {
        "seconds": seconds,
        "per iteration": (seconds - once) / (iterations - 1),
        "driver MB": peak_megabytes(),
    }
    if name == "implicit":
        seen = _load(path).tocsr()
        row["top 10"], _ = timed(lambda: model.recommend(range(seen.shape[0]), seen, N=10))
    return row, Factors(Side.numbered(users), Side.numbered(items))
