"""The command as a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


COMMAND = Path(sys.executable).with_name("jaxrl-struct")


@pytest.fixture
def run(tmp_path):
    def run(line, **variables):
        kept = {name: x for name, x in os.environ.items() if "COMPILATION_CACHE" not in name}
        places = {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
        options = {"cwd": tmp_path, "env": kept | places | variables, "text": True}
        return subprocess.run([COMMAND, *line.split()], capture_output=True, **options)

    return run


def test_a_second_command_reuses_the_compilation_quietly(run):
    line = "sweep --agent q-learning --env Cliff --seeds 3 --episodes 4"
    first, second, logged = run(line), run(line), run(line, JAX_LOG_COMPILES="1")
    assert (first.returncode, first.stdout, "") == (0, second.stdout, second.stderr)
    assert "cache hit" in logged.stderr


def test_benchmark_prints_and_stores_each_familys_figures(run, tmp_path):
    done = run("benchmark flat --scale 0.01 --out figures.json")
    (row,) = json.loads((tmp_path / "figures.json").read_text())
    assert (
        row["steps"]
        == 5000 * row["seeds"]
        == pytest.approx(row["steps_per_second"] * row["seconds"])
    )
    assert 1e8 < row["peak_host_bytes"] < 1e11
    assert f"{row['steps_per_second']:,.0f}" in done.stdout


def test_benchmark_leaves_the_devices_to_the_processes_that_measure():
    code = (
        "import sys, jaxrl_struct.cli as cli; "
        "sys.exit(cli.main(['benchmark', 'none']) != 2 or 'jax' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
