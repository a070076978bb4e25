"""What the training loop needs from an engine."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import pyarrow as pa

from mfspark.blocks.messages import BlockFunction, Inbox

TableFunction = Callable[[int, Inbox], Iterable[pa.RecordBatch]]


@dataclass(frozen=True)
class Mail:
    """The messages that one step sent. `held` is wherever the engine keeps them."""

    held: Any
    total: Any  # of the reports, if there were any
    topics: tuple[str, ...] = ()  # if any, the only ones to deliver

    def only(self, *topics: str) -> "Mail":
        return replace(self, topics=topics)


class Engine(Protocol):
    @property
    def threads(self) -> int:
        """How many threads the blocks in one process may use between them."""

    def run(self, function: BlockFunction, *inputs: Mail) -> Mail:
        """Call the function on every block that has messages, best delivered in this order."""

    def tabulate(self, function: TableFunction, schema: pa.Schema, *inputs: Mail) -> Any:
        """The same for a function that yields rows; the table outlives the engine."""

    def rows_of(self, mail: Mail) -> Any:
        """The messages as a table, of the kind that `tabulate` gives."""

    def mail_of(self, rows: Any) -> Mail:
        """The reverse, without the total."""

    def narrow(self, mail: Mail) -> Mail:
        """Keep the mail's chosen topics and free the rest."""

    def release(self, mail: Mail) -> None:
        """Free mail that no later step needs."""


class Scope:
    """Runs steps, and frees their mail once nothing needs it."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.protected: list[Mail] = []
        self._sent: list[Mail] = []

    def run(self, function: BlockFunction, *inputs: Mail) -> Mail:
        return self.adopt(self.engine.run(function, *inputs))

    def adopt(self, mail: Mail) -> Mail:
        self._sent.append(mail)
        return mail

    def keep_only(self, *needed: Mail) -> None:
        """And the protected mail."""
        kept = {id(mail.held) for mail in (*needed, *self.protected)}
        for mail in self._sent:
            if id(mail.held) not in kept:
                self.engine.release(mail)
        self._sent = [mail for mail in self._sent if id(mail.held) in kept]
