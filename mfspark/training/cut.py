"""The ratings in blocks, and a saved model matched to those blocks."""

from dataclasses import dataclass
from functools import partial

from mfspark.blocks.census import Census
from mfspark.blocks.chunks import CHUNK
from mfspark.blocks.cutting import (
    ITEMS,
    MEMBERS,
    RATINGS,
    ROWS,
    SIDES,
    TILE,
    Layout,
    cut_items,
    cut_users,
)
from mfspark.blocks.known import Overview, match
from mfspark.blocks.stamps import ALL_IN_1970, DAYS_IN_1970
from mfspark.engines.base import Engine, Mail
from mfspark.errors import InputError
from mfspark.settings import ALSSettings
from mfspark.tables import Priors
from mfspark.training.objective import Objective


@dataclass(frozen=True)
class Cut:
    """Training only reads it, so it can serve several fits."""

    users: Mail
    items: Mail
    layout: Layout

    def __getitem__(self, side: int) -> Mail:
        return (self.users, self.items)[side]

    @property
    def user_census(self) -> Census:
        return self.users.total

    @property
    def item_census(self) -> Census:
        return self.items.total

    def objective(self, settings: ALSSettings) -> Objective:
        census = self.user_census
        if not census.weight:
            raise InputError(
                "Every row has weight 0, so there is nothing to learn. Check weight_col."
            )
        if settings.temporal and census.last_day < DAYS_IN_1970:
            raise InputError(ALL_IN_1970)
        return Objective(
            settings,
            mean=census.total / census.weight,
            scale=(census.lowest, census.highest),
            mean_weight=census.weight / census.ratings,
            mean_square=census.squares / census.weight,
            days=(census.first_day, census.last_day),
        )


def cut(
    engine: Engine, chunks: Mail, layout: Layout, settings: ALSSettings, adding: bool = False
) -> Cut:
    """Takes `chunks` over. `adding` merges fresh ratings with stored ones as duplicates."""
    function = partial(cut_users, layout, str(settings.duplicates), adding, settings.temporal)
    users = engine.run(function, chunks.only(CHUNK))
    engine.release(chunks)
    items = engine.run(cut_items, users.only(TILE))
    return Cut(engine.narrow(users.only(ROWS, RATINGS, MEMBERS)), items, layout)


@dataclass(frozen=True)
class Stored:
    """A saved model, as far as the blocks have its rows."""

    known: list[Mail]  # for each side
    items: Overview
    priors: Priors | None

    @staticmethod
    def matched(engine: Engine, blocks: Cut, offers: list[Mail], priors: Priors | None) -> "Stored":
        """Takes `offers` over."""
        known = [engine.run(match, blocks[side].only(MEMBERS), offers[side]) for side in SIDES]
        for mail in offers:
            engine.release(mail)
        return Stored(known, offers[ITEMS].total, priors)
