"""Sharing array code among the CPU's cores. NumPy releases the interpreter while it computes."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from typing import TypeVar

from .device import Device, Gpu, one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")

_helpers: ContextVar[ThreadPoolExecutor | None] = ContextVar("helpers", default=None)


@contextmanager
def using_cores(count: int) -> Iterator[None]:
    """Within this, `in_parallel` has so many threads, the caller's among them."""
    helpers = ThreadPoolExecutor(count - 1) if count > 1 else None
    token = _helpers.set(helpers)
    try:
        with one_blas_thread():
            yield
    finally:
        _helpers.reset(token)
        if helpers:
            helpers.shutdown(cancel_futures=True)


def in_parallel(
    device: Device, work: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """The result of each item, in order. A GPU takes them one after another.

    The caller does whatever no helper has begun, so `work` may call this again. Items must not be
    sized by the number of cores, or the last bit of a result would depend on it.
    """
    items, helpers = list(items), _helpers.get()
    if helpers is None or isinstance(device, Gpu) or len(items) < 2:
        return [work(item) for item in items]
    futures = [helpers.submit(copy_context().run, work, item) for item in items]
    own = {}
    for index, future in enumerate(futures):
        # After an error or Ctrl-C, every waiting future is done, and its result is an error.
        if not future.done() and future.cancel():
            own[index] = work(items[index])
    return [own[index] if index in own else each.result() for index, each in enumerate(futures)]
