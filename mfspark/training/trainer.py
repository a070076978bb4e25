"""What the loop asks of a way to train, and the state that passes between them."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from mfspark.engines.base import Mail
from mfspark.tables import Iteration, Priors
from mfspark.training.objective import Objective


@dataclass(frozen=True)
class State:
    """A fit after some rounds. The keys USERS and ITEMS hold each side's vectors."""

    number: int
    mail: dict[Any, Mail]
    notes: dict[Any, Any] = field(default_factory=dict)  # the trainer's own


class Trainer(Protocol):
    objective: Objective
    rounds: int
    learned: Any  # all that it carries from round to round, outside the state

    def start(self) -> State: ...

    def advance(self, state: State) -> tuple[State, Iteration]: ...

    def finish(self, state: State) -> State:
        """Make a state ready for export."""

    def priors(self, state: State) -> Priors: ...
