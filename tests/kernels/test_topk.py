import numpy as np
import pytest

from mfspark.kernels.topk import Candidates
from tests.reference.ranking import best


def run(queries, vectors, k, excluded, precedence):
    starts = np.cumsum([0, *map(len, excluded)])
    flat = np.concatenate(excluded).astype(np.uint32)
    return Candidates(vectors, precedence).best(queries, k, starts[:-1], starts[1:], flat)


@pytest.mark.parametrize("seed", range(12))
def test_equals_a_full_sort(seed):
    """Small whole numbers make scores exact and ties common; the norms vary, so pruning acts."""
    random = np.random.default_rng(seed)
    count, width, k = (
        int(random.choice(c)) for c in ([1, 15, 600, 1500], [1, 5, 33], [1, 10, 700])
    )
    queries = random.integers(-3, 4, (random.integers(1, 300), width)).astype(np.float32)
    vectors = random.integers(-2, 3, (count, width)) * random.choice([1, 1, 1, 9], (count, 1))
    ids = random.permutation(count)
    excluded = [random.integers(count, size=random.integers(30)) for _ in queries]

    places, scores = run(queries, vectors.astype(np.float32), k, excluded, ids)
    found = [(q, ids[places[q, r]], r + 1, scores[q, r]) for q, r in np.argwhere(places >= 0)]
    barred = {(query, ids[place]) for query, own in enumerate(excluded) for place in own}
    assert found == best(queries @ vectors.T, range(len(queries)), ids, k, barred)


def test_a_user_who_saw_nearly_everything_gets_a_short_list_and_others_a_full_one():
    random = np.random.default_rng(0)
    queries, vectors = (random.normal(size=(n, 8)).astype(np.float32) for n in (2, 10_000))
    places, _ = run(queries, vectors, 10, [np.arange(5, 10_000), np.arange(0)], np.arange(10_000))
    assert sorted(places[0]) == [-1] * 5 + [0, 1, 2, 3, 4]
    assert places[1].tolist() == np.argsort(-vectors @ queries[1])[:10].tolist()
