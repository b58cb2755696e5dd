"""RLWM fits as whole commands, compilation included, beside SciPy and Numba with 10 starts."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.timing import CORES, on_cores, seconds

COLUMNS = ("fit", "people", "cores", "seconds", "notes")
OURS = "import sys; from jaxrl_struct.cli import main; sys.exit(main())"
THEIRS = (
    "import sys; from benchmarks.baselines.fit_numba import fit; "
    "fit(sys.argv[1], 'rlwm', 10, 0).to_csv(sys.argv[2])"
)
RECOVERED_PEOPLE = 100


def rows() -> Iterator[tuple[str, ...]]:
    with tempfile.TemporaryDirectory() as folder:
        few, many, ours, theirs = (Path(folder, f"{name}.csv") for name in "abcd")
        given = os.environ.get("RLWM_TRIALS")  # a real study, with the default columns
        table = pd.read_csv(given) if given else on_cores(CORES, simulated_study).result()
        table.to_csv(few, index=False)
        people, spacing = table["participant"].nunique(), table["participant"].max() + 1
        copies = [table.assign(participant=table["participant"] + spacing * n) for n in range(10)]
        pd.concat(copies).to_csv(many, index=False)

        def fit(trials: Path, cores: list[int]) -> float:
            options = "--actions", "1,2,3", "--min-rt", "0.15", "--out", ours
            return on_cores(cores, command, OURS, "fit", "rlwm", trials, *options).result()

        baseline = on_cores(CORES, command, THEIRS, few, theirs).result()
        one_core, all_cores = fit(few, CORES[:1]), fit(few, CORES)
        nll = np.array([pd.read_csv(file)["nll"] for file in (ours, theirs)])
        found = [f"within 0.01 of the better for {n}" for n in (nll < nll.min(0) + 0.01).sum(1)]
        yield "SciPy and Numba", f"{people}", f"{len(CORES)}", f"{baseline:.1f}", found[1]
        for cores, time in ((len(CORES), all_cores), (1, one_core)):
            yield (
                "ours",
                f"{people}",
                f"{cores}",
                f"{time:.1f}",
                f"{baseline / time:.1f}x; {found[0]}",
            )
        time = fit(many, CORES)
        yield (
            "ours",
            f"{10 * people}",
            f"{len(CORES)}",
            f"{time:.1f}",
            f"{time / all_cores:.1f} times as long",
        )
    time, rank = on_cores(CORES, concentration_recovery).result()
    note = f"rank correlation of α {rank:.2f}"
    yield "C-TS, 320 trials", f"{RECOVERED_PEOPLE}", f"{len(CORES)}", f"{time:.1f}", note


def command(program: str, *arguments: Any) -> float:
    """Return the wall time of a Python program. Idle BLAS threads would only slow the baseline."""
    line, variables = (
        [sys.executable, "-c", program, *arguments],
        os.environ | {"OMP_NUM_THREADS": "1"},
    )
    return seconds(lambda: subprocess.run(line, check=True, env=variables, capture_output=True))


def simulated_study() -> pd.DataFrame:
    import jaxrl_struct as jrs

    rng, task = np.random.default_rng(0), jrs.make("SetSize", set_sizes=[2, 3, 4, 5, 6] * 3)
    ranges = {"learning_rate": (0.01, 0.2), "memory_reliance": (0.6, 1), "forgetting": (0, 0.4)}
    values = {name: rng.uniform(*ends, 40) for name, ends in ranges.items()}
    record = ["block", "set_size", "stimulus", "action", "step_reward"]
    runs = jrs.sweep(
        jrs.agents.RLWM(), *task, seeds=40, episodes=720, per_seed=values, record=record
    )
    table = runs[record].to_dataframe().rename_axis(["participant", "trial"]).reset_index()
    return table.assign(
        stimulus=table["stimulus"] + 1,
        choice=table["action"] + 1,
        reward=table["step_reward"],
        rt=1,
    )


def concentration_recovery() -> tuple[float, float]:
    """Fit all of C-TS's parameters to people who did the three-phase task."""
    from scipy import stats

    import jaxrl_struct as jrs

    rng, task = np.random.default_rng(7), jrs.make("ThreePhaseTransfer")
    ranges = {"inverse_temperature": (5, 10), "forgetting": (0, 0.15), "lapse": (0, 0.05)}
    values = {name: rng.uniform(*ends, RECOVERED_PEOPLE) for name, ends in ranges.items()}
    values["concentration"] = 10 ** rng.uniform(-0.5, 1.5, RECOVERED_PEOPLE)
    record = jrs.History.signals(*task)
    runs = jrs.sweep(
        jrs.agents.CTS(),
        *task,
        seeds=RECOVERED_PEOPLE,
        episodes=320,
        per_seed=values,
        record=record,
    )
    history = jrs.History.of(runs, *task)
    fits = []
    time = seconds(lambda: fits.append(jrs.fit(jrs.agents.CTS(), history)))
    return time, stats.spearmanr(values["concentration"], fits[0].table["concentration"]).statistic
