"""Makes blocking methods of async ones, with the same signatures and docstrings."""

from __future__ import annotations

import functools
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from ._waiting import finish

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec

    P = ParamSpec("P")

T = TypeVar("T")
Core = TypeVar("Core", bound="AbstractAsyncContextManager[Any]")
Self = TypeVar("Self", bound="Twin[Any]")


class Twin(Generic[Core]):
    """The blocking face of an async object, whose client has a BlockingWaiter."""

    _core: Core

    @classmethod
    def _around(cls: type[Self], core: Any) -> Self:
        twin = cls.__new__(cls)
        twin._core = core
        return twin

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        finish(self._core.__aexit__(None, None, None))


class Shared(Generic[T]):
    """A twin's attribute that is its core's of the same name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, twin: Twin[Any] | None, owner: type) -> T:
        return cast(T, self if twin is None else getattr(twin._core, self._name))


def blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    @functools.wraps(method)
    def call(self: Twin[Any], /, *args: Any, **kwargs: Any) -> Any:
        return finish(method(self._core, *args, **kwargs))

    return call


def blocking_stream(
    method: Callable[Concatenate[Any, P], AsyncGenerator[T, None]],
) -> Callable[Concatenate[Any, P], Generator[T, None, None]]:
    @functools.wraps(method)
    def call(self: Twin[Any], /, *args: Any, **kwargs: Any) -> Generator[T, None, None]:
        stream = method(self._core, *args, **kwargs)
        try:
            while True:
                yield finish(stream.__anext__())
        except StopAsyncIteration:
            return
        finally:
            finish(stream.aclose())

    return call
