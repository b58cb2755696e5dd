"""Running an experiment's sweeps side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

from jaxrl_struct.running.devices import Mode, core_count
from jaxrl_struct.running.hosts import host_count


def each_at_once[T](function: Callable[[Any], T], cases: Iterable[Any]) -> dict[Any, T]:
    """Return `function(case)` by case, from a thread for each core.

    A sweep runs on all cores but compiles on one, and compiling often takes longer. Hosts that
    share their sweeps must take them in the same order, so they use one thread.
    """
    mode = Mode.current()

    def run(case: Any) -> T:
        with mode.entered():
            return function(case)

    with ThreadPoolExecutor(core_count() if host_count() == 1 else 1) as pool:
        jobs = {case: pool.submit(run, case) for case in cases}
        try:
            return {case: job.result() for case, job in jobs.items()}
        finally:
            pool.shutdown(cancel_futures=True)


def side_by_side[T](
    function: Callable[[Any, Any], T], rows: Iterable[Any], columns: Iterable[Any]
) -> dict[Any, dict[Any, T]]:
    """Return `function(row, column)` by row and column, as `each_at_once` does."""
    rows, columns = list(rows), list(columns)
    found = each_at_once(lambda cell: function(*cell), product(rows, columns))
    return {row: {column: found[row, column] for column in columns} for row in rows}
