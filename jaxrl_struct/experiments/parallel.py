"""Running an experiment's sweeps side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from jaxrl_struct.running.chunks import worker_count

T = TypeVar("T")


def side_by_side(
    function: Callable[[Any, Any], T], rows: Iterable[Any], columns: Iterable[Any]
) -> dict[Any, dict[Any, T]]:
    """Return `function(row, column)` by row and column, from a thread for each core.

    A sweep runs on all cores but compiles on one, and compiling often takes longer.
    """
    columns = list(columns)
    with ThreadPoolExecutor(worker_count()) as pool:
        jobs = {row: {c: pool.submit(function, row, c) for c in columns} for row in rows}
        try:
            return {row: {c: job.result() for c, job in each.items()} for row, each in jobs.items()}
        finally:
            pool.shutdown(cancel_futures=True)
