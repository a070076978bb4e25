"""Made-up listeners and tracks whose play counts hide clusters of taste."""

import numpy as np
import pyarrow as pa

GENRES = ("ambient", "blues", "classical", "folk", "hiphop", "jazz", "metal", "techno")


def play_counts(listeners: int = 2_000, tracks: int = 800, seed: int = 0) -> pa.Table:
    """Columns listener, track and plays. Each listener has a first and a second genre.

    A track's name shows its genre so that a reader can judge the result; to the model it is an id.
    """
    random = np.random.default_rng(seed)
    genre = np.arange(tracks) % len(GENRES)
    fame = (np.arange(tracks) // len(GENRES) + 5.0) ** -0.8
    rows = []
    for listener in range(listeners):
        first, second = random.choice(len(GENRES), 2, replace=False)
        odds = fame * (1 + 60 * (genre == first) + 20 * (genre == second))
        plays = random.multinomial(20 + int(random.lognormal(4, 0.7)), odds / odds.sum())
        rows += [
            (f"listener-{listener:04}", f"{GENRES[genre[track]]}-{track:03}", int(plays[track]))
            for track in np.flatnonzero(plays)
        ]
    return pa.table(list(zip(*rows, strict=True)), names=["listener", "track", "plays"])
