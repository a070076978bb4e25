import numpy as np
import pyarrow as pa
import pytest

from mfspark.blocks.cutting import Layout
from tests.support import fit_table, planted, table_of


def held_out_rmse(table, **settings):
    return fit_table(table[:-1000], table[-1000:], **settings).log[-1].validation_rmse


@pytest.mark.parametrize("noise", [0.2, 1.0, 2.0])
def test_no_fixed_regularisation_does_much_better(noise):
    table = planted(noise=noise, users=200, items=150, count=9000)
    fixed = [held_out_rmse(table, rank=12, reg=reg) for reg in (0.01, 0.03, 0.1, 0.3, 1)]
    assert held_out_rmse(table, rank=12) < 1.01 * min(fixed)


def test_only_the_planted_factors_survive():
    fit = fit_table(
        planted(rank=3, noise=0.5, users=200, items=150, count=9000), rank=12, iterations=30
    )
    sizes = fit.items.factors.std(axis=0)
    assert sizes[:3].min() > 0.5 > 0.05 > sizes[3:].max()


def test_the_objective_falls():
    log = fit_table(planted(noise=1.0), rank=8, iterations=15).log
    assert (np.diff([entry.objective for entry in log]) < 0).all()


@pytest.mark.parametrize("factor", [0.01, 100.0])
def test_the_unit_of_the_ratings_or_the_weights_does_not_matter(factor):
    table = planted(noise=1.0)
    expected = held_out_rmse(table, rank=6)
    scaled = table.set_column(2, "value", pa.array(factor * table["value"].to_numpy()))
    weighted = table.append_column("weight", pa.array(np.full(len(table), factor)))
    assert held_out_rmse(scaled, rank=6) == pytest.approx(factor * expected, rel=1e-3)
    assert held_out_rmse(weighted, rank=6) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("layout", [Layout(5, 3), Layout(2, 2, 30, 20)], ids=str)
def test_blocks_and_split_rows_do_not_matter(layout):
    one, many = (fit_table(planted(noise=1.0), None, cut, rank=6) for cut in (Layout(1, 1), layout))
    many.users.assert_close(one.users)
    many.items.assert_close(one.items)


@pytest.mark.parametrize("value", [0.0, 4.0])
@pytest.mark.parametrize("biases", ["learned", "none"])
@pytest.mark.parametrize("size", [1, 6])
def test_ratings_that_are_all_the_same(value, biases, size):
    table = table_of([(user, item, value) for user in range(size) for item in range(size)])
    fit = fit_table(table, table, biases=biases, iterations=60)
    assert np.isfinite(fit.users.factors).all()
    assert np.isfinite([entry.objective for entry in fit.log]).all()
    assert fit.log[-1].validation_rmse < 1e-3
