"""The `benchmark` command.

Its own process leaves the library alone until the end: importing gymnax would claim a TPU, or most
of a GPU's memory, which the processes that measure need.
"""

import json
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_ROW = "{:<11}{:<24}{:>10}{:>9}{:>16}{:>12}{:>10}{:>12}"
_HEADS = (
    "family",
    "agent",
    "seeds",
    "warm, s",
    "steps a second",
    "compile, s",
    "host, GB",
    "device, GB",
)


def benchmark(
    families: Annotated[
        list[str] | None, Argument(help="Such as clustering or deep.  [default: all]")
    ] = None,
    out: Annotated[Path | None, Option(help="A JSON file for the figures.")] = None,
    scale: Annotated[float, Option(help="Multiplies the number of seeds.")] = 1.0,
) -> None:
    """Measure throughput, compile time and peak memory on this machine."""
    rows = []
    for family in in_new_process(_checked, families or (), out):
        rows.append(row := in_new_process(_measured, family, scale))
        if len(rows) == 1:
            print(f"{row['devices']} × {row['device']}, with {row['cores']} cores")
            print(_ROW.format(*_HEADS))
        print(_line(row), flush=True)
    if out:
        from jaxrl_struct.running.storage import staged_file

        with staged_file(out) as scratch:
            scratch.write_text(json.dumps(rows, indent=2) + "\n", encoding="utf-8")
    print(f"Wrote {out}" if out else "Nothing saved; --out FILE keeps the figures as JSON")


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return what a function gives in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _checked(families: list[str], out: Path | None) -> list[str]:
    from jaxrl_struct.experiments import throughput
    from jaxrl_struct.running.storage import staged_file

    families = throughput.chosen(families)
    with staged_file(out) if out else nullcontext():  # fails now if it cannot be written
        return families


def _measured(family: str, scale: float) -> dict[str, Any]:
    from jaxrl_struct.experiments import throughput

    return throughput.measured(family, scale)


def _line(row: dict[str, Any]) -> str:
    speed = (
        f"{row['seconds']:.2f}",
        f"{row['steps_per_second']:,.0f}",
        f"{row['compile_seconds']:.1f}",
    )
    peaks = (row[f"peak_{place}_bytes"] for place in ("host", "device"))
    memory = ("-" if peak is None else f"{peak / 1e9:.2f}" for peak in peaks)
    return _ROW.format(row["family"], row["agent"], f"{row['seeds']:,}", *speed, *memory)
