import numpy as np
import pyarrow as pa
import pytest

from mfspark.blocks.cutting import Layout
from tests.reference.dense import DenseProblem
from tests.support import fit_table, random_ratings


def best_users(problem, items, history):
    """Users and history weights as one dense least-squares problem for each lane's block."""
    design = np.c_[items.factors, np.ones(len(items.factors))]
    (users, count), lanes = problem.values.shape, design.shape[1]
    spread = history / np.sqrt(history.sum(axis=1, keepdims=True))
    departure = np.c_[np.eye(users), -spread]
    prior = departure.T @ (problem.penalties(1)[:, None] * departure)
    prior[users:, users:] += np.diag(problem.penalties(0))
    matrix, right = np.kron(prior, np.eye(lanes)), np.zeros((users + count, lanes))
    ((weights, targets),) = problem.layers()
    for user in range(users):
        own = slice(user * lanes, (user + 1) * lanes)
        matrix[own, own] += design.T @ (weights[user][:, None] * design)
        right[user] = design.T @ (weights[user] * (targets[user] - items.biases))
    return np.linalg.solve(matrix, right.ravel()).reshape(-1, lanes)[:users]


@pytest.mark.parametrize("scaling", [{"reg": 0.3}, {"reg": 3.0, "reg_scaling": "none"}], ids=str)
@pytest.mark.parametrize("viewing", [False, True])
def test_training_converges_to_the_dense_optimum(scaling, viewing):
    table, views = random_ratings(), random_ratings(count=100, seed=1) if viewing else None
    fit = fit_table(table, views=views, rank=2, history="user", iterations=120, **scaling)
    problem = DenseProblem(table, fit.settings)
    history = problem.weights > 0
    if viewing:
        history[views["user"], views["item"]] = True
    expected = best_users(problem, fit.items, history)
    np.testing.assert_allclose(np.c_[fit.users.factors, fit.users.biases], expected, atol=5e-3)


@pytest.mark.parametrize("history", ["user", "both"])
@pytest.mark.parametrize("biases", ["none", "static", "learned"])
def test_the_objective_never_rises_and_the_rmse_is_true(history, biases):
    table = random_ratings(weights=True)
    fit = fit_table(table, rank=4, reg=0.1, history=history, biases=biases, iterations=12)
    objectives = np.array([entry.objective for entry in fit.log])
    assert (np.diff(objectives) <= 1e-6 * objectives[1:]).all()
    problem = DenseProblem(table, fit.settings)
    problem.offset = np.average(problem.values, weights=problem.weights) * (biases != "none")
    assert fit.log[-1].rmse == pytest.approx(problem.rmse(fit.users, fit.items), rel=1e-4)


@pytest.mark.parametrize(
    ("history", "layout"),
    [("both", Layout(3, 5)), ("both", Layout(40, 40)), ("both", Layout(2, 2, longest_item=4))],
    ids=str,
)
def test_blocks_do_not_matter(history, layout):
    settings = {"rank": 3, "reg": 0.1, "history": history, "iterations": 5}
    table, views = random_ratings(), random_ratings(35, 25, 200, seed=1)
    one = fit_table(table, views=views, layout=Layout(1, 1), **settings)
    many = fit_table(table, views=views, layout=layout, **settings)
    many.users.assert_close(one.users)
    many.items.assert_close(one.items)
    assert many.history() == sorted(zip(*table.to_pydict().values(), strict=True))


def test_views_alone_tell_a_new_user_s_bias():
    random = np.random.default_rng(0)
    club, ratings = random.integers(2, size=300), random_ratings(250, 40, 1500)
    value = random.normal(2 + 2 * club[ratings["user"]], 0.3)
    viewer = np.repeat(np.arange(300), 8)
    page = 100 + 2 * random.integers(10, size=len(viewer)) + club[viewer]  # nobody rates these
    views = pa.table({"user": viewer, "item": page, "value": np.ones(len(viewer))})
    fit = fit_table(
        ratings.set_column(2, "value", pa.array(value)), views=views, rank=2, history="user"
    )
    assert (len(fit.users.ids), len(fit.items.ids)) == (300, 40)
    assert (
        abs(fit.users.biases[250:] - (2 + 2 * club[250:] - value.mean())).mean() < 0.4
    )  # against 1 without views


def test_an_early_stop_gives_the_model_of_that_many_iterations():
    table = random_ratings(60, 40, 900)
    settings = {"rank": 6, "reg": 0.03, "history": "both", "solver": "exact"}
    fit = fit_table(table[:700], table[700:], iterations=30, patience=2, **settings)
    assert fit.kept == len(fit.log) - 2
    fit.users.assert_close(fit_table(table[:700], iterations=fit.kept, **settings).users, 1e-3)
