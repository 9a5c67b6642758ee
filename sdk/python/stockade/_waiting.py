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

    async def ready(self, fd: int, writing: bool) -> None:
        loop = asyncio.get_running_loop()
        event = asyncio.Event()
        (loop.add_writer if writing else loop.add_reader)(fd, event.set)
        try:
            await event.wait()
        finally:
            (loop.remove_writer if writing else loop.remove_reader)(fd)

    async def call(self, function: Callable[[], T]) -> T:
        """Calls a function that may block."""
        return await asyncio.to_thread(function)

    async def uninterrupted(self, work: Coroutine[Any, Any, T], undo: Undo[T] | None = None) -> T:
        """Puts off a cancellation until the work is done, and then undoes it."""
        task = asyncio.ensure_future(work)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            with suppress(Exception):
                result = await asyncio.shield(task)
                if undo:
                    await undo(result)
            raise


class BlockingWaiter(Waiter):
    async def ready(self, fd: int, writing: bool) -> None:
        poller = select.poll()
        poller.register(fd, select.POLLOUT if writing else select.POLLIN)
        poller.poll()

    async def call(self, function: Callable[[], T]) -> T:
        return function()

    async def uninterrupted(self, work: Coroutine[Any, Any, T], undo: Undo[T] | None = None) -> T:
        return await work


def finish(work: Any) -> Any:
    """The result of a coroutine whose only waiter is a BlockingWaiter."""
    try:
        work.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("A blocking call cannot wait for the event loop. Use the async classes")
