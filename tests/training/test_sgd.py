import numpy as np
import pyarrow as pa
import pytest

from mfspark.blocks.cutting import Layout
from mfspark.blocks.ids import blocks_of, hash_ids
from mfspark.blocks.vectors import start_vectors
from mfspark.errors import TrainingError
from mfspark.training.epochs import START_NORM
from tests.reference import predicting
from tests.reference.dense import DenseProblem
from tests.support import fit_table, planted, random_ratings


def serial_order(table, blocks):
    """Shift by shift, block by block; within a stratum, users and then items by hash."""
    user, item = (hash_ids(table[name].combine_chunks()) for name in ("user", "item"))
    home = blocks_of(user, blocks).astype(int)
    shift = (blocks_of(item, blocks) - home) % blocks
    return table.take(np.lexsort([item, user, shift])).to_pylist()


def replay(table, settings, blocks):
    """Textbook SGD in float64, one rating at a time."""
    problem, rank, biased = (
        DenseProblem(table, settings.model),
        settings.rank,
        settings.biases != "none",
    )
    mean = np.average(table["value"], weights=table["weight"]) * biased
    norm = (
        START_NORM
        * np.average((table["value"].to_numpy() - mean) ** 2, weights=table["weight"]) ** 0.25
    )
    p, q = (
        start_vectors(pa.array(ids), seed, rank, rank, norm)[:, :rank].astype(np.float64)
        for seed, ids in enumerate([problem.user_ids, problem.item_ids])
    )
    if not biased:
        p[:, 0] += np.sqrt(np.average(table["value"], weights=table["weight"]))
        q[:, 0] += np.sqrt(np.average(table["value"], weights=table["weight"]))
    if settings.start:
        p[:], q[:] = settings.start, settings.start
    user_bias, item_bias = (means * biased for means in problem.damped_means(settings.damping))
    rate, order = settings.learning_rate, serial_order(table, blocks)
    user_reg, item_reg = (problem.penalties(a) / problem.weights.sum(axis=a) for a in (1, 0))
    for active in np.eye(rank) if settings.schedule == "funk" else [np.ones(rank)]:
        for row in order * settings.iterations:
            u, i, step = row["user"], row["item"], rate * row["weight"]
            error = row["value"] - mean - user_bias[u] - item_bias[i] - p[u] @ q[i]
            p[u], q[i] = (
                p[u] + step * active * (error * q[i] - user_reg[u] * p[u]),
                q[i] + step * active * (error * p[u] - item_reg[i] * q[i]),
            )
            if settings.biases == "learned":
                user_bias[u] += step * (error - user_reg[u] * user_bias[u])
                item_bias[i] += step * (error - item_reg[i] * item_bias[i])
    return np.c_[p, user_bias], np.c_[q, item_bias]


@pytest.mark.parametrize("layout", [Layout(1, 1), Layout(3, 3, 8, 3), Layout(25, 25)], ids=str)
@pytest.mark.parametrize(
    "settings",
    [
        {"biases": "learned", "rank": 15},
        {"biases": "static", "reg_scaling": "none"},
        {"biases": "none"},
        {"schedule": "funk", "start": 0.1, "biases": "static"},
    ],
    ids=str,
)
def test_distributed_sgd_equals_a_serial_replay(layout, settings):
    table = random_ratings(weights=True)
    settings = {"rank": 3, "iterations": 3, "learning_rate": 0.02, "reg": 0.1} | settings
    fit = fit_table(table, layout=layout, algorithm="sgd", **settings)
    expected = replay(table, fit.settings, layout.blocks)
    for side, vectors in zip((fit.users, fit.items), expected, strict=True):
        np.testing.assert_allclose(np.c_[side.factors, side.biases], vectors, atol=2e-5)


@pytest.mark.parametrize("biases", ["learned", "static", "none"])
def test_the_automatic_step_learns_in_any_unit(biases):
    def held_out_rmse(unit, weight):
        table = planted(noise=0.3, users=300, items=200, count=30_000)
        table = table.set_column(2, "value", pa.array(unit * table["value"].to_numpy()))
        table = table.append_column("weight", pa.array([weight] * len(table)))
        fit = fit_table(table[:27_000], table[27_000:], algorithm="sgd", rank=8, biases=biases)
        return fit.log[-1].validation_rmse / unit

    assert held_out_rmse(1e4, 1e-3) == pytest.approx(held_out_rmse(1, 1.0), rel=1e-3)
    assert held_out_rmse(1, 1.0) < 0.45  # the ratings' deviation is 2.3


def test_outliers_do_not_throw_the_automatic_step():
    table = random_ratings(100, 50, 3000, values=(1, 2, 3) * 300 + (1e6,))
    weights = np.random.default_rng(0).choice([1] * 300 + [1e4], len(table))
    fit = fit_table(table.append_column("weight", pa.array(weights * 1.0)), algorithm="sgd")
    assert np.isfinite(fit.users.factors).all()


def test_divergence_is_an_error():
    with pytest.raises(TrainingError, match="diverged.*learning_rate"):
        fit_table(random_ratings(), algorithm="sgd", learning_rate=2.0)


def test_patience_keeps_the_best_epoch():
    table = planted(rank=0, noise=1.0, count=2500)
    settings = {"algorithm": "sgd", "rank": 12, "reg": 0.0, "learning_rate": 0.02}
    fit = fit_table(table[:2000], table[2000:], patience=2, **settings)
    assert fit.kept == len(fit.log) - 2
    values = table["value"][:2000].to_numpy()
    scores = values.mean() + predicting.scores(fit.user_table, fit.item_table, table[2000:])
    errors = scores.clip(values.min(), values.max()) - table["value"][2000:].to_numpy()
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(
        min(e.validation_rmse for e in fit.log), 1e-5
    )
