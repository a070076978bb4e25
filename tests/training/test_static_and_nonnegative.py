import numpy as np
import pyarrow as pa
import pytest

from mfspark.blocks.cutting import Layout
from tests.reference.dense import DenseProblem
from tests.support import fit_table, planted, random_ratings

every_layout = pytest.mark.parametrize("layout", [Layout(3, 2), Layout(2, 3, 8, 5)], ids=str)


@every_layout
@pytest.mark.parametrize("solver", [{"solver": "exact"}, {"cg_steps": 10}], ids=str)
def test_static_biases_are_damped_means_and_factors_fit_the_rest(layout, solver):
    table, settings = random_ratings(weights=True), {"rank": 4, "reg": 0.1, "iterations": 3}
    fit = fit_table(table, layout=layout, biases="static", damping=3, **settings, **solver)
    problem = DenseProblem(table, fit.settings)
    users, items = problem.damped_means(3)
    np.testing.assert_allclose(fit.users.biases, users, atol=1e-5)
    np.testing.assert_allclose(fit.items.biases, items, atol=1e-5)

    user, item, value, weight = (column.to_numpy() for column in table.columns)
    left = value - np.average(value, weights=weight) - users[user] - items[item]
    plain = fit_table(
        table.set_column(2, "value", pa.array(left)), biases="none", **settings, **solver
    )
    np.testing.assert_allclose(fit.users.factors, plain.users.factors, atol=2e-3)
    assert fit.log[-1].objective == pytest.approx(plain.log[-1].objective, rel=1e-4)


@every_layout
def test_every_rating_model_carries_the_baseline(layout):
    table = random_ratings(weights=True)
    fit = fit_table(table, layout=layout, rank=2, iterations=1, biases="none")
    expected = DenseProblem(table, fit.settings).damped_means(5)
    for rows, means in zip((fit.user_table, fit.item_table), expected, strict=True):
        np.testing.assert_allclose(rows.sort_by("id")["baseline"], means, atol=1e-5)


@every_layout
@pytest.mark.parametrize("settings", [{}, {"biases": "none"}, {"implicit": True}], ids=str)
def test_nonnegative_users_meet_the_conditions_of_an_optimum(layout, settings):
    table = random_ratings()
    fit = fit_table(table, layout=layout, rank=5, reg=0.05, nonnegative=True, **settings)
    assert min(fit.users.factors.min(), fit.items.factors.min()) == 0
    problem, users, items = DenseProblem(table, fit.settings), fit.users, fit.items
    ((weights, targets),) = problem.layers()
    errors = users.factors @ items.factors.T + users.biases[:, None] + items.biases - targets
    gradient = (weights * errors) @ items.factors + problem.penalties(1)[:, None] * users.factors
    assert gradient.min() > -2e-3
    assert abs(gradient[users.factors > 0]).max() < 2e-3
    objectives = np.array([entry.objective for entry in fit.log])
    assert (np.diff(objectives) <= 1e-6 * objectives[1:]).all()
    assert objectives[-1] == pytest.approx(problem.objective(users, items), rel=1e-4)


def test_nonnegative_factors_learn_with_learned_regularisation():
    table = planted(noise=0.3, count=6000)
    fit = fit_table(table[:5000], table[5000:], rank=8, nonnegative=True, iterations=20)
    assert fit.log[-1].validation_rmse < 0.45
