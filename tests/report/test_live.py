from itertools import pairwise

import numpy as np
import pytest

from mfspark import InputError
from mfspark.report import playgrounds
from mfspark.report.explorer import moved, server
from mfspark.report.live import Playground, Run
from tests.support import fit_table, table_of


@pytest.fixture(scope="module")
def stars():
    return playgrounds.made_up(implicit=False)


def test_sweeps_are_those_of_a_fit(stars):
    fit = fit_table(stars.training, stars.held_out, rank=8, iterations=4)
    log = Run(stars, 8, "auto").frame(3).log
    for own, expected in zip(log, fit.log[:3], strict=True):
        assert own.validation_rmse == pytest.approx(expected.validation_rmse, rel=1e-4)


@pytest.mark.parametrize("implicit", [False, True])
def test_the_top_six_are_unheard_tracks_of_the_listener_s_genres(implicit):
    data = playgrounds.made_up(implicit)
    frame = Run(data, 8, 0.1).frame(8)
    labels, rows, fitting = frame.scene.labels, data.training.to_pandas().set_index("user"), []
    for user in frame.users:
        past, best = rows.loc[labels[user.point]], [labels[entry.point] for entry in user.best]
        assert len(set(best) - set(past.item)) == 6
        liked = past.value.pow(4 - 3 * implicit).groupby(past.item.str[:-4]).sum().nlargest(2)
        fitting += [track[:-4] in liked for track in best]
    assert np.mean(fitting) > 0.9


def test_a_high_rank_with_little_regularisation_turns_the_held_out_error_upward(stars):
    loose, sound = (Run(stars, *model).frame(20).log for model in [(64, 0.01), (16, "auto")])
    errors = [entry.validation_rmse for entry in loose]
    assert errors[0] > min(errors) < errors[-1] - 0.01
    assert loose[-1].rmse < sound[-1].rmse
    assert sound[-1].validation_rmse < min(errors)


@pytest.mark.parametrize("rank", [2, 16])
def test_no_axis_flips_between_sweeps(stars, rank):
    run = Run(stars, rank, 0.1)
    scenes = [run.frame(sweep).scene.points[:640, : min(rank, 3)] for sweep in range(1, 9)]
    likeness = [np.diag(np.corrcoef(a.T, b.T), a.shape[1]) for a, b in pairwise(scenes)]
    assert np.min(likeness) > 0
    assert np.min(likeness[3:]) > 0.95


def test_presses_count_even_if_calls_are_dropped():
    place = dict(model=[8, 1], sweep=1, running=False, counts=dict(run=0, step=0, reset=0, tick=0))

    def after(model=(8, 1), **presses):
        counts = {name: n + presses.get(name, 0) for name, n in place["counts"].items()}
        place.update(moved(place, list(model), 5, counts))
        return place["sweep"], place["running"]

    assert [after(step=2), after(run=1), after(tick=1)] == [(3, False), (3, True), (4, True)]
    assert [after(run=1, tick=1), after(run=1, tick=1)] == [(4, False), (5, False)]
    assert [after(step=1), after(run=1), after(tick=1)] == [(5, False), (1, True), (2, True)]
    assert [after((4, 1)), after((4, 1), reset=1)] == [(1, True), (1, False)]


def test_it_answers_on_loopback_and_to_its_own_name_only(stars):
    with server(stars, 0) as own:
        client = own.app.test_client()
        assert own.server_address[0] == "127.0.0.1"
        codes = [
            client.get("/", base_url=f"http://{h}").status_code for h in ("localhost", "x.test")
        ]
    assert codes == [200, 400]


def test_one_pair_is_too_few():
    with pytest.raises(InputError, match="too few"):
        Playground.of(table_of([(1, 1, 3.0)] * 9), False, {})
