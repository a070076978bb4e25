"""For each row of one side, the sum of a matrix's rows over its neighbours on the other.

User blocks do the work in both directions. So only as many rows travel as there are items, of
which there are usually fewer, and those stay in cache.
"""

from collections.abc import Iterator

from numpy.typing import NDArray

from mfspark.blocks.channels import Channel, incoming_spans
from mfspark.blocks.cutting import Rows
from mfspark.blocks.messages import Inbox, Message
from mfspark.blocks.ratings import Ratings
from mfspark.blocks.vectors import Vectors
from mfspark.kernels.products import products
from mfspark.kernels.simd import aligned_zeros, padded


class Crossing(Channel):
    """`pattern` is a user block's; item blocks pass None."""

    def emit(
        self, block: int, rows: Rows, pattern: Ratings | None, matrix: NDArray
    ) -> Iterator[Message]:
        if pattern is None:
            yield from self.send(block, rows, matrix, routed=True)
            return
        sums = aligned_zeros(sum(rows.incoming.values()), matrix.shape[1])
        products(matrix.shape[1]).scatter(pattern.starts, pattern.columns, matrix, sums)
        yield from self.emit_sums(rows, sums)

    def emit_sums(self, rows: Rows, sums: NDArray) -> Iterator[Message]:
        """From a user block that has already summed by column."""
        for home, span in incoming_spans(rows).items():
            yield Message(home, self.name, Vectors(sums[span], self.lanes))

    def collect(self, block: int, rows: Rows, pattern: Ratings | None, inbox: Inbox) -> NDArray:
        sums = aligned_zeros(len(rows.tallies), padded(self.lanes))
        if pattern is None:
            for sender, share in inbox.by_sender(self.name).items():
                sums[rows.routes[sender], : self.lanes] += share.matrix[:, : self.lanes]
        else:
            items = self.receive(block, rows, inbox)
            products(sums.shape[1]).gather(pattern.starts, pattern.columns, items, sums)
        return sums
