import numpy as np
import pyarrow as pa
import pytest

from mfspark.report.geometry import neighbours, project


def rows(vectors):
    zeros = np.zeros(len(vectors), np.float32)
    factors = pa.array(vectors.tolist(), pa.list_(pa.float32()))
    ids = [f"i{n}" for n in range(len(vectors))]
    return pa.table(dict(id=ids, factors=factors, bias=zeros, popularity=zeros))


def cloud(rank, seed=0):
    vectors = np.random.default_rng(seed).normal(0.3, 1, (80, rank)) * 0.8 ** np.arange(rank)
    return vectors, vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("rank", [1, 2, 3, 9])
def test_points_are_the_principal_components_of_directions(rank):
    vectors, units = cloud(rank)
    left, sizes, _ = np.linalg.svd(units - units.mean(axis=0), full_matrices=False)
    points, shares = project(rows(vectors), rows(7 * vectors[:2]))
    np.testing.assert_allclose(abs(points[:80, :rank]), abs(left * sizes)[:, :3], atol=1e-5)
    np.testing.assert_allclose(shares[:rank], (sizes**2 / sum(sizes**2))[:3], atol=1e-5)
    np.testing.assert_allclose(points[80:], points[:2], atol=1e-5)


def test_an_item_weighs_as_its_popularity():
    vectors, _ = cloud(6)
    counts = np.arange(80) % 3 + 1
    weighted = rows(vectors).set_column(3, "popularity", pa.array(counts / 9))
    repeated = project(rows(vectors.repeat(counts, axis=0)), None)[0]
    np.testing.assert_allclose(
        abs(project(weighted, None)[0]).repeat(counts, 0), abs(repeated), atol=1e-5
    )


@pytest.mark.parametrize("seed", range(5))
def test_turned_and_mirrored_factors_leave_the_scene_as_it_was(seed):
    vectors, _ = cloud(6, seed)
    turn = np.linalg.qr(np.random.default_rng(seed).normal(size=(6, 6)))[0]
    before, _ = project(rows(vectors), None)
    np.testing.assert_allclose(project(rows(vectors @ turn), None, before)[0], before, atol=1e-5)


def test_neighbours_are_the_nearest_others_and_a_zero_vector_has_none():
    vectors, units = cloud(5)
    found = neighbours(rows(np.vstack([vectors, np.zeros(5)])), 3)
    expected = np.argsort(-units @ units.T)[:, 1:4].tolist()
    assert [[other for other, _ in found[item]] for item in range(81)] == [*expected, []]
