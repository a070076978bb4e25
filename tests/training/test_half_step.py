"""Each objective against the dense float64 reference."""

import numpy as np
import pyarrow as pa
import pytest

from mfspark.blocks.cutting import Layout
from mfspark.blocks.vectors import start_vectors
from mfspark.training import equations
from mfspark.training.regularisation import FixedPenalty
from tests.reference.dense import DenseProblem
from tests.support import fit_table, random_ratings, table_of

IMPLICIT = {"implicit": True, "reg": 0.5}
OBJECTIVES = {
    "biases": {"reg": 0.1, "reg_scaling": "count"},
    "plain": {"reg": 0.7, "reg_scaling": "none", "biases": "none"},
    "root count": {"reg": 0.3, "reg_scaling": "frequency", "reg_exponent": 0.5},
    "linear": IMPLICIT | {"confidence": "linear", "alpha": 2.0, "reg_scaling": "count"},
    "log": IMPLICIT | {"confidence": "log", "alpha": 3.0, "reg_scaling": "none"},
    "binary": IMPLICIT | {"confidence": "binary", "alpha": 5.0, "reg_scaling": "none"},
    "rendle": IMPLICIT
    | {"confidence": "binary", "unobserved_weight": 0.3, "reg": 0.02, "reg_scaling": "frequency"},
}
LAYOUTS = {"whole": Layout(3, 2), "split": Layout(2, 3, longest_user=8, longest_item=5)}
every_objective = pytest.mark.parametrize("settings", OBJECTIVES.values(), ids=OBJECTIVES)
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def data_for(settings, **options):
    values = (-3, 0, 1, 2, 3, 7) if settings.get("implicit") else (1, 2, 3, 4, 5)
    return random_ratings(values=values, **options)


def assert_solves(side, expected, tolerance=2e-4):
    np.testing.assert_allclose(side.factors, expected[0], atol=tolerance)
    np.testing.assert_allclose(side.biases, expected[1], atol=tolerance)


@every_objective
@every_layout
@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize("solver", [{"solver": "exact"}, {"cg_steps": 12}], ids=["exact", "cg"])
def test_both_half_steps_equal_the_reference(settings, layout, weights, solver):
    table = data_for(settings, weights=weights)
    fit = fit_table(table, layout=layout, rank=5, iterations=1, **settings, **solver)
    problem = DenseProblem(table, fit.settings)

    start = start_vectors(pa.array(problem.user_ids), 0, 5, 5, FixedPenalty.start_norm)[:, :5]
    assert_solves(fit.items, problem.solve(start, np.zeros(len(start)), axis=0))
    assert_solves(fit.users, problem.solve(fit.items.factors, fit.items.biases, axis=1))


@pytest.mark.parametrize("rank", [1, 15, 16, 17, 70, 512])
@pytest.mark.parametrize("name", ["biases", "log"])
def test_any_rank(rank, name):
    table = data_for(OBJECTIVES[name], users=8, items=120, count=700)
    fit = fit_table(table, rank=rank, iterations=2, **OBJECTIVES[name])
    problem = DenseProblem(table, fit.settings)
    assert_solves(fit.users, problem.solve(fit.items.factors, fit.items.biases, axis=1))


@every_objective
@every_layout
def test_the_log_holds_the_true_objective_and_rmse(settings, layout):
    table = data_for(settings, weights=True)
    fit = fit_table(table, layout=layout, rank=5, iterations=3, **settings)
    problem = DenseProblem(table, fit.settings)
    assert fit.log[-1].objective == pytest.approx(problem.objective(fit.users, fit.items), rel=1e-5)
    assert fit.log[-1].rmse == pytest.approx(problem.rmse(fit.users, fit.items), rel=1e-5)


@every_objective
def test_conjugate_gradients_log_the_objective_that_they_reach(settings):
    table = data_for(settings)
    exact = fit_table(table, rank=4, iterations=4, solver="exact", **settings)
    converged = fit_table(table, rank=4, iterations=4, cg_steps=10, **settings)
    objectives = [[entry.objective for entry in fit.log] for fit in (exact, converged)]
    np.testing.assert_allclose(*objectives, rtol=1e-4)


@every_objective
@pytest.mark.parametrize("solver", ["exact", "cg"])
@pytest.mark.parametrize("seed", range(3))
def test_the_objective_never_rises(settings, solver, seed):
    fit = fit_table(data_for(settings, seed=seed), rank=6, iterations=12, solver=solver, **settings)
    objectives = np.array([entry.objective for entry in fit.log])
    assert (np.diff(objectives) <= 1e-6 * objectives[1:]).all()
    assert objectives[-1] < objectives[0]


def test_implicit_likes_dislikes_zeros_and_duplicates():
    rows = [(0, 0, 3), (0, 0, 3), (0, 1, -3), (0, 2, 0), (1, 0, 3), (1, 0, -3), (1, 1, 3)]
    table = table_of([*rows, (2, 1, -3), (2, 1, -3), (2, 2, 3), (3, 2, -3), (3, 0, 0)])
    fit = fit_table(table, rank=2, **OBJECTIVES["linear"])
    expected = DenseProblem(table, fit.settings).solve(fit.items.factors, fit.items.biases, axis=1)
    assert_solves(fit.users, expected)
    assert not fit.users.factors[3].any()  # liked nothing


@pytest.mark.parametrize("count", [1e6, 1e9])
@pytest.mark.parametrize("solver", ["exact", "cg"])
def test_a_huge_count_is_still_solved_accurately(count, solver):
    table = random_ratings(values=(1, 2, 3) * 20 + (count,))
    settings = IMPLICIT | {"confidence": "linear", "reg_scaling": "none", "solver": solver}
    fit = fit_table(table, rank=8, **settings)
    expected = DenseProblem(table, fit.settings).solve(fit.items.factors, fit.items.biases, axis=1)
    assert np.isfinite(fit.items.factors).all()
    assert_solves(fit.users, expected, tolerance=2e-3 * abs(expected[0]).max())


def test_counts_that_overflow_float32_give_finite_factors():
    table = random_ratings(values=(1, 1e12))
    fit = fit_table(table, rank=8, confidence="linear", alpha=1e6, **IMPLICIT)
    assert np.isfinite(fit.users.factors).all()
    assert np.isfinite(fit.items.factors).all()


@pytest.mark.parametrize("solver", ["exact", "cg"])
def test_without_regularisation_a_user_with_one_rating_gets_the_shortest_solution(solver):
    table = pa.concat_tables([random_ratings(count=500), table_of([(99, 3, 4.0)])])
    fit = fit_table(table, rank=4, reg=0, biases="none", solver=solver)
    item = fit.items.factors[3]
    np.testing.assert_allclose(fit.users.factors[-1], 4 * item / (item @ item), rtol=1e-3)


@pytest.mark.parametrize("settings", [{}, {"implicit": True}, {"reg": 0}], ids=str)
@pytest.mark.parametrize("solver", ["exact", "cg"])
def test_a_rank_above_the_data_s_stays_finite_for_100_iterations(settings, solver):
    identity = table_of([(n, n, 1.0) for n in range(10)])
    fit = fit_table(identity, rank=15, iterations=100, solver=solver, **settings)
    assert np.isfinite(fit.users.factors).all()
    assert np.isfinite(fit.items.factors).all()
    assert all(np.isfinite(entry.objective) for entry in fit.log)


@every_objective
def test_stepping_by_stripes_changes_nothing(settings, monkeypatch):
    table = data_for(settings, users=400, items=6, count=2000)
    options = {"layout": Layout(2, 1), "rank": 5, "iterations": 3, **settings}
    plain = fit_table(table, **options)
    monkeypatch.setattr(equations, "STRIPE_BYTES", 64 * 50)  # eight stripes of the users
    fit_table(table, **options).items.assert_close(plain.items, 1e-4)
