"""The one difference between the async classes and their blocking twins: how they wait.

Everything else is written once, as coroutines. With a BlockingWaiter they never suspend, so
`finish` runs one to its end with no event loop.
"""

from __future__ import annotations

import asyncio
import select
from collections.abc import Awaitable, Coroutine
from contextlib import suppress
from typing import Any, Callable, TypeVar

T = TypeVar("T")
Undo = Callable[[T], Awaitable[None]]


class Waiter:
    """Waits in asyncio's running loop."""

    is_cancellable = True

    async def ready(self, fd: int, writing: bool) -> None:
        loop = asyncio.get_running_loop()
        event = asyncio.Event()
        (loop.add_writer if writing else loop.add_reader)(fd, event.set)
        try:
            await event.wait()
        finally:
            (loop.remove_writer if writing else loop.remove_reader)(fd)

    async def readable_within(self, fd: int, seconds: float) -> bool:
        try:
            await asyncio.wait_for(self.ready(fd, False), seconds)
        except asyncio.TimeoutError:
            return False
        return True

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def call(self, function: Callable[[], T]) -> T:
        """Calls a function that may block."""
        return await asyncio.to_thread(function)

    async def uninterrupted(
        self,
        work: Coroutine[Any, Any, T],
        undo: Undo[T] | None = None,
        may_abandon: Callable[[], bool] | None = None,
    ) -> T:
        """Puts off every cancellation until the work is done, and then undoes it.

        While `may_abandon` says that the work has left nothing yet, it is cancelled at once.
        """
        if not self.is_cancellable:
            return await work
        task = asyncio.ensure_future(work)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if may_abandon and may_abandon():
                task.cancel()
            await _outlast(task)
            if undo and not task.cancelled() and not task.exception():
                await _outlast(asyncio.ensure_future(undo(task.result())))
            raise


async def _outlast(task: asyncio.Future[Any]) -> None:
    """Waits for the task to end, however often the caller is cancelled, and drops its error."""
    while not task.done():
        with suppress(asyncio.CancelledError):
            await asyncio.wait([task])
    if not task.cancelled():
        task.exception()


def _poll(fd: int, events: int, milliseconds: float | None = None) -> bool:
    poller = select.poll()
    poller.register(fd, events)
    return bool(poller.poll(milliseconds))


class BlockingWaiter(Waiter):
    is_cancellable = False

    async def ready(self, fd: int, writing: bool) -> None:
        _poll(fd, select.POLLOUT if writing else select.POLLIN)

    async def readable_within(self, fd: int, seconds: float) -> bool:
        return _poll(fd, select.POLLIN, seconds * 1000)

    async def pause(self, seconds: float) -> None:
        select.poll().poll(seconds * 1000)

    async def call(self, function: Callable[[], T]) -> T:
        return function()


def finish(work: Any) -> Any:
    """The result of a coroutine whose only waiter is a BlockingWaiter."""
    try:
        work.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("A blocking call cannot wait for the event loop. Use the async classes")
