from dataclasses import replace

import numpy as np
import pytest

from mfspark.report import figures
from mfspark.report.scene import Entry, Focus, Scene, item_labels, label
from mfspark.tables import Iteration

LOG = [Iteration(n, 1.0, 1 / n, error) for n, error in enumerate([0.9, 0.7, 0.8], 1)]


def scene(colours):
    count = len(colours)
    points = np.random.default_rng(0).normal(size=(count + 1, 3))
    return Scene(points, [f"<b>{n}" for n in range(count + 1)], np.ones(count), colours, np.ones(3))


def test_the_best_iteration_is_marked():
    training, held_out, best = figures.curves(LOG, implicit=False).data
    assert (training.y[1], held_out.y, best.x, best.y) == (0.5, (0.9, 0.7, 0.8), (2,), (0.7,))
    by_rank = [replace(entry, validation_ndcg=entry.iteration / 10) for entry in LOG]
    assert figures.curves(by_rank, implicit=True).data[2].x == (3,)
    assert len(figures.curves([replace(LOG[0], validation_rmse=None)], False).data) == 1


@pytest.mark.parametrize("dimensions", [2, 3])
def test_lines_join_a_user_to_their_items(dimensions):
    shown = scene(["a", "a", "<i>", None])
    drawn = figures.space(shown, Focus(4, [Entry(1, ""), Entry(2, "")], [Entry(0, "")]), dimensions)
    traces = {trace.meta or trace.name: trace for trace in drawn.data}
    np.testing.assert_allclose(traces["best lines"].y, shown.points[[4, 1, 4, 2], 1], rtol=1e-6)
    assert traces["past"].hovertext == ("&lt;b&gt;0",)
    assert [traces[n].customdata for n in ("a", "&lt;i&gt;", "other")] == [(0, 1), (2,), (3,)]


def test_many_numbers_make_a_scale_and_many_words_a_short_legend():
    years = figures.space(scene([*map(str, range(1990, 2020)), None]), None, 2).data
    assert (list(years[0].marker.color[:2]), years[1].customdata) == ([1990, 1991], (30,))
    words = figures.space(scene([f"w{n}" for n in range(30)]), None, 2).data
    groups = [trace.customdata for trace in words if trace.showlegend]
    assert (len(groups), sorted(sum(groups, ()))) == (10, list(range(30)))


def test_a_label_is_one_short_line():
    assert label(" Amélie\n(2001)\x00") == "Amélie (2001)"
    assert label("👩\u200d💻") == "👩\u200d💻"
    assert label("&" * 5000) == "&" * 20 + "…"


def test_no_two_items_share_a_label():
    long = "x" * 200
    assert item_labels([1, 2, 3, 4], ["Twin", "Twin ", " ", None]) == [
        "Twin (1)",
        "Twin (2)",
        "3",
        "4",
    ]
    cut = item_labels([f"{long}a", f"{long}b", 7, 8], [None, None, f"y{long}1", f"y{long}2"])
    assert [text.partition("… ")[2] for text in cut] == ["(no. 1)", "(no. 2)", "(7)", "(8)"]
