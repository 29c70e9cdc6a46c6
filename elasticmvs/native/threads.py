"""Running one task per view on a pool of threads."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

import cachetools
import cv2
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    """The cores are shared out by view. Pools within OpenCV and BLAS would only spin beside that."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        cv2.setNumThreads(before)


def thread_pool(width: int) -> ThreadPoolExecutor:
    """Its threads take the caller's current GPU. CUDA keeps one per thread, and a new thread's is the first."""
    cuda = sys.modules.get("torch.cuda")
    if cuda and cuda.is_initialized():
        return ThreadPoolExecutor(width, initializer=cuda.set_device, initargs=(cuda.current_device(),))
    return ThreadPoolExecutor(width)


def in_order(
    task: Callable[[Item], Result],
    items: Iterable[Item],
    width: int,
    stopping: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Iterator[Result]:
    """Like map, with `width` items under way at once. If it is left early, `stopping` cuts those short."""
    pending: deque[Future[Result]] = deque()
    pool = thread_pool(width)
    try:
        for item in items:
            pending.append(pool.submit(task, item))
            if len(pending) > width:
                yield pending[0].result()
                pending.popleft()
        while pending:
            yield pending[0].result()
            pending.popleft()
    finally:
        with nullcontext() if all(future.done() for future in pending) else stopping():
            pool.shutdown(cancel_futures=True)


def cached(load: Callable[..., Result], budget: int, size: Callable[[Result], int]) -> Callable[..., Result]:
    """`load` behind a thread-safe cache of `budget` bytes."""
    cache: cachetools.LRUCache[Hashable, Result] = cachetools.LRUCache(budget, getsizeof=size)
    return cachetools.cached(cache, condition=threading.Condition())(load)
