"""The training rows of a Dask collection, which stay on the workers during a fit."""

from typing import Any, NamedTuple, Self

import dask
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from gramsvm import _dask
from gramsvm._actors import Actors
from gramsvm._convert import Array, Settings, array_rules

#: A block stays where it is unless its worker would have this many times its share of the rows.
MOST_IMBALANCE = 1.05


class BlockFacts(NamedTuple):
    n_rows: int
    is_sparse: bool


def _checked_block(chunks: list[Any]) -> Any:
    X = _dask.join_columns(chunks)
    return check_array(X, ensure_min_samples=0, **array_rules(X))


def _facts(block: Any) -> BlockFacts:
    return BlockFacts(block.shape[0], sparse.issparse(block))


def assign_blocks(sizes: list[int], holders: list[str | None], threads: dict[str, int]) -> list[str]:
    """A worker for each block, so that each has rows in proportion to its threads, and few blocks move."""
    rows_per_thread = sum(sizes) / sum(threads.values())
    n_rows = dict.fromkeys(threads, 0)
    assigned = {}
    largest_first = sorted(range(len(sizes)), key=lambda block: -sizes[block])

    def load_with(block: int, address: str) -> float:
        return (n_rows[address] + sizes[block]) / threads[address]

    for block in largest_first:
        holder = holders[block]
        if holder in threads and load_with(block, holder) <= MOST_IMBALANCE * rows_per_thread:
            assigned[block] = holder
            n_rows[holder] += sizes[block]
    for block in largest_first:
        if block not in assigned:
            loads = {address: (load_with(block, address), address != holders[block]) for address in threads}
            assigned[block] = min(loads, key=loads.__getitem__)
            n_rows[assigned[block]] += sizes[block]
    return [assigned[block] for block in range(len(sizes))]


class ClusterRows:
    """A context, at whose end the workers forget the fit."""

    def __init__(self, client: Any) -> None:
        self.actors = Actors(client)
        self.is_sparse = False
        self.n_rows = 0
        self._client = client
        self._blocks: list[Any] = []
        self._sizes: list[int] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.actors.close()
        self._client.cancel(self._blocks)

    def compute(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, ...]:
        """Computes X on the workers, as blocks of whole rows. Returns the targets and the weights."""
        y, sample_weight = self._submit_blocks(X, y, sample_weight)
        facts = self._client.gather(self._client.map(_facts, self._blocks))
        self._sizes = [block.n_rows for block in facts]
        self.n_rows = sum(self._sizes)
        self.is_sparse = any(block.is_sparse for block in facts)
        return _dask.computed(y, sample_weight)

    def _submit_blocks(self, X: Any, *vectors: Any) -> list[Any]:
        """The vectors start along with X, so that whatever they have in common is computed once."""
        X, *started = dask.persist(X, *vectors, traverse=False)
        is_frame = hasattr(X, "columns")
        chunks_by_block = [[partition] for partition in X.to_delayed()] if is_frame else X.to_delayed()
        blocks = [dask.delayed(_checked_block)(list(chunks)) for chunks in chunks_by_block]
        self._blocks = self._client.compute(blocks)
        return list(started)

    def start_actors(self, hardware: Settings) -> Array:
        """Starts an actor on each worker that gets rows. Returns each row's actor."""
        first_rows = np.cumsum([0, *self._sizes]).tolist()
        filled = [block for block, size in enumerate(self._sizes) if size]
        who_has = self._client.who_has(self._blocks)
        holders = [next(iter(who_has[self._blocks[block].key]), None) for block in filled]
        self._client.wait_for_workers(1)
        addresses = assign_blocks([self._sizes[block] for block in filled], holders, self._client.nthreads())

        blocks_by_address: dict[str, list[int]] = {}
        for block, address in zip(filled, addresses, strict=True):
            blocks_by_address.setdefault(address, []).append(block)
        owners = np.zeros(len(self._blocks), np.uint32)
        for actor, (address, blocks) in enumerate(blocks_by_address.items()):
            owners[blocks] = actor
            futures = [self._blocks[block] for block in blocks]
            self.actors.add(address, futures, [first_rows[block] for block in blocks], hardware)
        self.actors.open()
        return np.repeat(owners, self._sizes)
