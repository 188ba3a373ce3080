"""How many threads the CPU path uses, and how work is spread over them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import cv2

from . import _kernels

MOST_THREADS = 16  # The stages are too short to feed more.


class _Burst(threading.local):
    """Keeps the kernels' threads awake through a run of short calls, and counts them once."""

    threads = 0  # Of the burst that this thread is in.

    def __enter__(self) -> None:
        self.threads = thread_count()
        _kernels.begin_burst(self.threads)

    def __exit__(self, *exception: object) -> None:
        self.threads = 0
        _kernels.end_burst()


burst = _Burst()


def thread_count() -> int:
    """What `cv2.setNumThreads` asked for, within the CPUs that the process may use."""
    if counted := burst.threads:
        return counted
    # OpenCV counts the CPUs only once, and workers often pin themselves later.
    pinned = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else MOST_THREADS
    return max(1, min(cv2.getNumThreads(), cv2.getNumberOfCPUs(), pinned, MOST_THREADS))


def map_in_order[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    executor: Executor | None = None,
    ahead: int = 0,
) -> Iterator[Result]:
    """`map` on an executor, by default on threads, with at most `ahead` results outstanding.

    `Executor.map` has `buffersize` for this, but a cluster's executor, such as Dask's, lacks it.
    """
    if executor is None:
        with ThreadPoolExecutor(thread_count()) as threads:
            yield from map_in_order(function, items, threads, ahead)
        return
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > (ahead or 2 * thread_count()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
