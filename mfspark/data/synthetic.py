"""Made-up listeners and tracks, whose play counts and ratings hide clusters of taste.

A track's id shows its genre so that a reader can judge the result; to the model it is just an id.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

GENRES = ("ambient", "blues", "classical", "folk", "hiphop", "jazz", "metal", "techno")


def catalogue(tracks: int = 800) -> pa.Table:
    """Columns track_id, title and genre."""
    genres = [GENRES[track % len(GENRES)] for track in range(tracks)]
    ids = [f"{genre}-{track:03}" for track, genre in enumerate(genres)]
    return pa.table({"track_id": ids, "title": ids, "genre": genres})


def play_counts(listeners: int = 2_000, tracks: int = 800, seed: int = 0) -> pa.Table:
    """Columns listener, track and plays."""
    random, ids, rows = np.random.default_rng(seed), catalogue(tracks)[0].to_pylist(), []
    for listener, first, second in _tastes(random, listeners, tracks):
        odds = _fame(tracks) * (1 + 60 * first + 20 * second)
        plays = random.multinomial(20 + int(random.lognormal(4, 0.7)), odds / odds.sum())
        rows += [(listener, ids[track], int(plays[track])) for track in np.flatnonzero(plays)]
    return pa.table(list(zip(*rows, strict=True)), names=["listener", "track", "plays"])


def star_ratings(listeners: int = 800, tracks: int = 640, seed: int = 0) -> pa.Table:
    """Columns listener, track and stars, from 1 to 5.

    Much of a rating is chance, and listeners rate more tracks than a model has factors, so that a
    loose one overfits as it converges.
    """
    random, ids, rows = np.random.default_rng(seed), catalogue(tracks)[0].to_pylist(), []
    quality = random.normal(0, 0.3, tracks)
    for listener, first, second in _tastes(random, listeners, tracks):
        odds = np.sqrt(_fame(tracks)) * (1 + 3 * first + 2 * second)
        count = round(tracks * random.uniform(0.25, 0.45))
        rated = random.choice(tracks, count, replace=False, p=odds / odds.sum())
        stars = random.normal(2.3 + 2 * first + 1.4 * second + quality, 0.6).round().clip(1, 5)
        rows += [(listener, ids[track], stars[track]) for track in rated]
    return pa.table(list(zip(*rows, strict=True)), names=["listener", "track", "stars"])


def _fame(tracks: int) -> NDArray:
    return (np.arange(tracks) // len(GENRES) + 5.0) ** -0.8


def _tastes(
    random: np.random.Generator, listeners: int, tracks: int
) -> Iterator[tuple[str, NDArray, NDArray]]:
    """Each listener, and which tracks are in their first and in their second genre."""
    genre = np.arange(tracks) % len(GENRES)
    for number in range(listeners):
        first, second = random.choice(len(GENRES), 2, replace=False)
        yield f"listener-{number:04}", genre == first, genre == second
