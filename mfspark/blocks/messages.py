"""What block functions send and receive."""

import functools
import operator
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

REPORT = "report"  # the topic of messages for the driver


class Message(NamedTuple):
    to: int
    topic: str
    body: Any
    sender: int = -1  # filled in by the engine


def report(body: Any) -> Message:
    """A small message for the driver, which gets only the sum of a step's reports."""
    return Message(-1, REPORT, body)


def summed(reports: Iterable[Message]) -> Any:
    """In order of sender, so that rounding does not depend on which arrived first."""
    bodies = [message.body for message in sorted(reports, key=lambda message: message.sender)]
    return functools.reduce(operator.add, bodies) if bodies else None


class Inbox:
    """One block's messages, pulled from a stream as late as possible so that few are held."""

    def __init__(self, messages: Iterable[Message]) -> None:
        self._stream = iter(messages)
        self._waiting: defaultdict[str, deque[Message]] = defaultdict(deque)

    def each(self, topic: str) -> Iterator[Message]:
        """The topic's messages, in no particular order."""
        waiting = self._waiting[topic]
        while waiting:
            yield waiting.popleft()
        for message in self._stream:
            if message.topic == topic:
                yield message
            else:
                self._waiting[message.topic].append(message)

    def one(self, topic: str) -> Any:
        """The body of the topic's only message."""
        for message in self.each(topic):
            return message.body
        raise LookupError(f"a block did not receive its {topic!r} message")

    def by_sender(self, topic: str) -> dict[int, Any]:
        """Bodies in order of sender, for a topic on which each block sends at most once."""
        return dict(sorted((message.sender, message.body) for message in self.each(topic)))


BlockFunction = Callable[[int, Inbox], Iterable[Message]]
