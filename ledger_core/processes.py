"""Worker processes that end with their parent."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager


def collect_cycles_rarely() -> None:
    """Bulk work makes millions of objects and hardly a cycle."""
    gc.set_threshold(1_000_000)


@contextmanager
def process_pool(
    workers: int, prepare: Callable[[], None] | None = None
) -> Iterator[ProcessPoolExecutor]:
    """A worker starts with the first task. Tasks that have not begun at the end are dropped."""
    spawn = multiprocessing.get_context("spawn")  # polars and SQLite do not survive a fork
    pool = ProcessPoolExecutor(workers, spawn, _start_worker, (prepare,))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(prepare: Callable[[], None] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
    threading.Thread(target=_end_with_parent, daemon=True).start()
    collect_cycles_rarely()
    if prepare:
        prepare()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
