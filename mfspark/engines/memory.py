"""The memory engine: blocks on the threads of this process."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import attrgetter
from typing import Any

import pyarrow as pa
from threadpoolctl import ThreadpoolController

from mfspark.blocks.messages import REPORT, BlockFunction, Inbox, Message, summed
from mfspark.engines import wire
from mfspark.engines.base import Mail, TableFunction


class MemoryEngine:
    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._libraries = ThreadpoolController()

    @staticmethod
    def post(messages: Iterable[Message]) -> Mail:
        """Mail from messages that were made elsewhere."""
        sent = list(messages)
        total = summed(message for message in sent if message.topic == REPORT)
        return Mail([message for message in sent if message.topic != REPORT], total)

    def run(self, function: BlockFunction, *inputs: Mail) -> Mail:
        results = self._map(function, inputs).items()
        return self.post(m._replace(sender=block) for block, sent in results for m in sent)

    def tabulate(self, function: TableFunction, schema: pa.Schema, *inputs: Mail) -> pa.Table:
        results = self._map(function, inputs).values()
        return pa.Table.from_batches([batch for batches in results for batch in batches], schema)

    def rows_of(self, mail: Mail) -> pa.Table:
        by_sender = groupby(sorted(_chosen(mail), key=attrgetter("sender")), attrgetter("sender"))
        batches = (batch for sender, own in by_sender for batch in wire.encode(own, sender, 1))
        return pa.Table.from_batches(batches, wire.SCHEMA)

    def mail_of(self, rows: pa.Table) -> Mail:
        return self.post(wire.decode(rows.to_batches()))

    def narrow(self, mail: Mail) -> Mail:
        kept = Mail(_chosen(mail), mail.total)
        self.release(mail)
        return kept

    def release(self, mail: Mail) -> None:
        mail.held.clear()

    def _map(
        self, function: Callable[[int, Inbox], Iterable[Any]], inputs: Iterable[Mail]
    ) -> dict[int, list[Any]]:
        inboxes = defaultdict(list)
        for mail in inputs:
            for message in _chosen(mail):
                inboxes[message.to].append(message)
        blocks = sorted(inboxes)
        # The blocks already fill the cores; BLAS threads would only contend with them.
        with self._libraries.limit(limits=1), ThreadPoolExecutor(self.threads) as pool:
            results = pool.map(lambda block: list(function(block, Inbox(inboxes[block]))), blocks)
            return dict(zip(blocks, results, strict=True))


def _chosen(mail: Mail) -> list[Message]:
    return [message for message in mail.held if not mail.topics or message.topic in mail.topics]
