"""Run independent tasks on threads or on a joblib backend, and show their progress."""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Any, TypeVar

from refimpl._blas import limit_this_thread, single_threaded_blas
from refimpl._types import Progress
from refimpl.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

FEW_CELLS = 2**15
"""The size of a chunk that is read several times, and so should stay in the fastest caches."""


def require_jobs(n_jobs: int) -> None:
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs={n_jobs!r} is not a number of workers. Use 1, 2, ... or -1.")


def thread_count(n_jobs: int) -> int:
    """Read `n_jobs` as joblib does: -1 is every core that a container allows, -2 all but one."""
    require_jobs(n_jobs)
    if n_jobs > 0:
        return n_jobs
    from joblib import cpu_count

    return max(1, cpu_count() + 1 + n_jobs)


def chunks(count: int, width: int, cells: int = 2**17) -> list[slice]:
    """Slices of range(count), so short that an array `width` wide stays in cache."""
    step = max(1, cells // max(1, width))
    return [slice(start, start + step) for start in range(0, count, step)]


def ordered_map(
    function: Callable[[Task], Result], tasks: Sequence[Task], n_jobs: int
) -> Iterator[Result]:
    """Yield `function(task)` in the order of `tasks`, so that sums do not depend on the workers.

    Inside ``joblib.parallel_config(backend=...)`` the tasks go to that backend, so `function` must
    pickle. Otherwise they run on threads. Ctrl-C waits for the running tasks: keep each short.
    """
    require_jobs(n_jobs)
    if _joblib_is_configured():
        from joblib import Parallel, delayed

        # Dask would scatter large arguments to one worker each, and lose them if it died.
        calls = (delayed(partial(_on_worker, function, task))() for task in tasks)
        yield from Parallel(n_jobs=n_jobs)(calls)
    elif len(tasks) <= 1:
        yield from map(function, tasks)
    elif (workers := thread_count(n_jobs)) == 1:
        with single_threaded_blas():  # as on threads, since BLAS's own would change last digits
            yield from map(function, tasks)
    else:
        yield from _on_threads(function, tasks, workers)


def map_with_bar(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    n_jobs: int,
    label: str,
    progress: Progress,
) -> Iterator[Result]:
    """`ordered_map`, under a bar that counts the tasks."""
    with progress_bar(len(tasks), label, progress) as advance:
        for result in ordered_map(function, tasks, n_jobs):
            advance(1)
            yield result


def _on_worker(function: Callable[[Task], Result], task: Task) -> Result:
    with single_threaded_blas():
        return function(task)


def _joblib_is_configured() -> bool:
    # Importing joblib and starting its pool cost more than a small fit, so neither is done unasked.
    if "joblib" not in sys.modules:
        return False
    from joblib.parallel import ThreadingBackend, get_active_backend

    backend, _ = get_active_backend(prefer="threads")
    return not isinstance(backend, ThreadingBackend) and not backend.nesting_level


def _on_threads(
    function: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Iterator[Result]:
    pending: deque[Future[Result]] = deque()
    with single_threaded_blas():
        pool = ThreadPoolExecutor(workers, initializer=limit_this_thread)
        try:
            for task in tasks:
                pending.append(pool.submit(function, task))
                if len(pending) > 16 * workers:  # bounds the results that wait in memory
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def progress_bar(total: float, label: str, progress: Progress) -> Iterator[Callable[[float], Any]]:
    """Yield a function that advances a bar. "auto" shows it to a person, after two seconds."""
    if progress not in (True, False, "auto"):
        raise InputError(f"progress={progress!r} is not understood. Use True, False or 'auto'.")
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not progress or (progress == "auto" and not watched):
        yield lambda steps: None
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    delay = 2 if progress == "auto" else 0
    with tqdm(total=total, desc=label, delay=delay, leave=False, bar_format=layout) as bar:
        yield bar.update
