"""Items and users as labelled points, and what is shown when one of them is picked."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

from numpy.typing import NDArray

DRAWN_ITEMS = 2_000  # the most popular; lists add what they name
LABEL_BYTES = 100  # once escaped; with the counts of points, it bounds the size of a page
ID_BYTES = 36
_JOINERS = "\u200c\u200d"  # unprintable, but Persian words and emoji need them


class Entry(NamedTuple):
    point: int
    figure: str  # a score or a value
    note: str = ""


@dataclass(frozen=True)
class Focus:
    """A user with recommendations and a past, or an item with neighbours."""

    point: int
    best: Sequence[Entry]
    past: Sequence[Entry] = ()
    past_count: int = 0

    @property
    def marks(self) -> dict[str, list[int]]:
        """The points of each mark in the scene. A line returns to the centre between items."""
        best, past = ([entry.point for entry in entries] for entries in (self.best, self.past))

        def spokes(ends: list[int]) -> list[int]:
            return [point for end in ends for point in (self.point, end)]

        lines = {"past lines": spokes(past), "best lines": spokes(best)}
        return lines | {"past": past, "best": best, "centre": [self.point]}


@dataclass(frozen=True)
class Scene:
    points: NDArray  # three numbers for each item, the most popular first, then for each user
    labels: list[str]  # likewise
    fame: NDArray  # of each item, up to 1
    colours: list[str | None] | None  # each item's entry in the colour column
    shares: NDArray  # of the items' variance, along each axis


def label(value: Any, room: int = LABEL_BYTES) -> str:
    """One short line."""
    text = "".join(
        c if c.isprintable() or c in _JOINERS else " " for c in str(value)[: 2 * LABEL_BYTES]
    ).strip()
    kept = text
    while _size(kept) > room:
        kept = kept[:-1]
    return kept if kept == text else kept + "…"


def item_labels(ids: Sequence[Any], titles: Sequence[str | None]) -> list[str]:
    """A page finds an item by its label, so twins get their ids, or if those are long, numbers."""
    labels = [label(title or "") or label(own) for own, title in zip(ids, titles, strict=True)]
    uses = Counter(labels)
    for place, (own, text) in enumerate(zip(ids, labels, strict=True)):
        if uses[text] > 1:
            tag = f" ({own if label(own, ID_BYTES) == str(own) else f'no. {place + 1}'})"
            labels[place] = label(text, LABEL_BYTES - _size(tag)) + tag
    return labels


def as_markup(text: str) -> str:
    """Plotly reads tags, and in a notebook $…$, but does not know the entities for quotes."""
    return escape(text, quote=False).replace("$", "&#36;")


def _size(text: str) -> int:
    return len(escape(text).replace("$", "&#36;").encode())
