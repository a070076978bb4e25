"""Top-k by sorting everything."""


def best(scores, queries, candidates, k, excluded=frozenset()):
    """(query, candidate, rank, score) rows; ties go to the lower candidate."""
    rows = []
    for query, row in zip(queries, scores, strict=True):
        allowed = [
            (-s, c) for c, s in zip(candidates, row, strict=True) if (query, c) not in excluded
        ]
        rows += [(query, c, rank, float(-s)) for rank, (s, c) in enumerate(sorted(allowed)[:k], 1)]
    return rows
