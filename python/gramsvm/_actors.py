"""Carries a fit's requests to Dask actors, each of which holds some blocks of rows."""

import asyncio
import functools
import itertools
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from distributed import get_worker

from gramsvm import _convert, _dask, _native
from gramsvm._convert import Settings

#: Waits so many seconds for a reply, and then returns None. It raises ConnectionError if the actor is lost.
PendingReply = Callable[[float], bytes | None]


class RowActor:
    """The native worker, on a Dask worker."""

    def __init__(self, blocks: list[Any], first_rows: list[int], hardware: Settings) -> None:
        for block, first_row in zip(blocks, first_rows, strict=True):
            _dask.check_finite(block, first_row)
        # The actor serves one request at a time, so it takes all the threads that Dask gave its worker.
        if hardware["n_threads"] is None:
            hardware = hardware | {"n_threads": get_worker().state.nthreads}
        self._worker = _native.Worker([_convert.matrix(block) for block in blocks], hardware)
        self._n_served = 0
        self._turn_changed = asyncio.Condition()

    async def serve(self, request: bytes, turn: int | None) -> bytes:
        """Dask may deliver calls in any order, so those that need an order count their turns from 0."""
        if self._n_served == 0 and turn != 0:
            # The client waits for its first reply before it sends more.
            raise ConnectionError("Dask has rebuilt this actor, which has none of the fit's state")
        if turn is None:
            return await asyncio.to_thread(self._worker.serve, request)
        async with self._turn_changed:
            await self._turn_changed.wait_for(lambda: self._n_served == turn)
            reply = await asyncio.to_thread(self._worker.serve, request)
            self._n_served += 1
            self._turn_changed.notify_all()
            return reply


class Connection:
    """The client's side of one actor, from its submission to its loss."""

    def __init__(self, client: Any, address: str | None, arguments: tuple[Any, ...]) -> None:
        self.address = address
        self.future = client.submit(
            RowActor, *arguments, actor=True, workers=address, allow_other_workers=address is not None
        )
        self._client = client
        self._actor: Any = None
        self._turns = itertools.count()

    def open(self) -> None:
        """Waits for the actor, and raises any error in making it."""
        self._actor = self.future.result()
        self.address = self._present_address()

    def poll_open(self, timeout: float) -> bytes | None:
        if not self.future.done():
            time.sleep(timeout)
            return None
        self.open()
        return b""

    def send(self, request: bytes, in_order: bool) -> PendingReply:
        try:
            serve = self._actor.serve
        except RuntimeError:  # Dask knows already that the actor is lost.
            return _lost
        return functools.partial(self._wait, serve(request, next(self._turns) if in_order else None))

    def _wait(self, reply: Any, timeout: float) -> bytes | None:
        if not timeout and not reply.done():
            return None
        try:
            return bytes(reply.result(timeout or None))
        except TimeoutError:
            # A call to a dead worker may never end, so the scheduler is asked.
            is_in_place = self.address is not None and self._present_address() == self.address
            return None if is_in_place else _lost(timeout)
        except OSError:
            return _lost(timeout)

    def _present_address(self) -> str | None:
        return next(iter(self._client.who_has([self.future])[self.future.key]), None)


def _lost(timeout: float) -> bytes | None:
    raise ConnectionError("the actor is lost")


class Actors:
    """What the native ``fit_on_cluster`` calls, from any of its threads."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._arguments: list[tuple[Any, ...]] = []
        self._connections: list[Connection] = []

    def add(self, address: str, blocks: list[Any], first_rows: list[int], hardware: Settings) -> None:
        """``blocks`` are futures. Dask moves any that are not at this address."""
        self._arguments.append((blocks, first_rows, hardware))
        self._connections.append(Connection(self._client, address, self._arguments[-1]))

    def open(self) -> None:
        for connection in self._connections:
            connection.open()

    def close(self) -> None:
        """Frees the workers' memory now, since a traceback may keep this object for long."""
        self._client.cancel([connection.future for connection in self._connections])

    def send(self, actor: int, request: bytes, in_order: bool) -> PendingReply:
        return self._connections[actor].send(request, in_order)

    def replace(self, actor: int) -> PendingReply:
        """Dask computes the lost blocks again, for a new actor on the worker that has the fewest."""
        self._client.cancel([self._connections[actor].future])
        n_actors = Counter(connection.address for connection in self._connections)
        address = min(self._client.nthreads(), key=n_actors.__getitem__, default=None)
        self._connections[actor] = Connection(self._client, address, self._arguments[actor])
        return self._connections[actor].poll_open
