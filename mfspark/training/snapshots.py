"""A fit between two iterations, taken apart so that it can be stored and put together again."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

from mfspark.engines.base import Mail
from mfspark.tables import Iteration
from mfspark.training.trainer import State


@dataclass(frozen=True)
class Snapshot:
    """In its states, each mail's `held` is a place in a list of mail that is stored beside it.

    Mail from the fit's start is left out, since starting again makes it anew.
    """

    log: list[Iteration]
    learned: Any
    states: list[State]

    @staticmethod
    def of(
        log: list[Iteration], learned: Any, first: State, *states: State
    ) -> tuple["Snapshot", list[Mail]]:
        changed = [
            {key: mail for key, mail in state.mail.items() if mail is not first.mail.get(key)}
            for state in states
        ]
        distinct = {id(mail.held): mail.only() for own in changed for mail in own.values()}
        places = {identity: place for place, identity in enumerate(distinct)}
        hollow = [
            replace(
                state, mail={key: replace(m, held=places[id(m.held)]) for key, m in own.items()}
            )
            for state, own in zip(states, changed, strict=True)
        ]
        return Snapshot(log, learned, hollow), list(distinct.values())

    def restored(self, first: State, stored: list[Mail]) -> list[State]:
        def filled(state: State) -> dict[Any, Mail]:
            return {key: replace(m, held=stored[m.held].held) for key, m in state.mail.items()}

        return [replace(state, mail=first.mail | filled(state)) for state in self.states]


class Keeper(Protocol):
    """Where one fit's snapshots are kept."""

    def due(self) -> bool: ...

    def put(self, snapshot: Snapshot, mail: list[Mail]) -> None: ...

    def take(self) -> tuple[Snapshot, list[Mail]] | None:
        """The latest."""
