import json
import shlex
import subprocess
import sys

import pytest

import jaxrl_struct as jrs
from jaxrl_struct.cli import main
from jaxrl_struct.experiments import EXPERIMENTS, Claim, Report

SWEEP = "sweep --agent joint-clustering --env GoalGrid --seeds 4 --episodes 16"


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command):
    return main(shlex.split(command))


def test_help_does_not_import_jax():
    code = (
        "import sys, jaxrl_struct.cli as cli; cli.main(['--help']); sys.exit('jax' in sys.modules)"
    )
    assert (
        b"reproduce"
        in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout
    )


def test_list_has_a_line_for_each_name(capsys):
    assert run("list") == 0
    names = {line.split()[1] for line in capsys.readouterr().out.splitlines()}
    assert {"franklin2018", "GoalGrid", "CartPole-v1", *jrs.agents.AGENTS} <= names


def test_sweep_saves_what_the_function_returns():
    options = "--grid concentration=0.5,1 --set discount=.6 --set 'goals=[(1,0),(0,1),(1,0),(5,2)]'"
    assert run(f"{SWEEP} {options} --out runs.nc") == 0
    expected = jrs.sweep(
        jrs.agents.JointClustering(discount=0.6),
        *jrs.make("GoalGrid", goals=[(1, 0), (0, 1), (1, 0), (5, 2)]),
        seeds=4,
        episodes=16,
        grid={"concentration": [0.5, 1]},
    )
    assert jrs.load("runs.nc").identical(expected)


def test_saved_agents_can_be_evaluated():
    assert run(f"{SWEEP} --final-states --out a.nc") == 0
    assert run(f"{SWEEP} --start a.nc --no-learn --record cell,context --seeds 3,1 --out b.nc") == 0
    assert jrs.load("b.nc")["steps"][:, 0].max() < jrs.load("a.nc")["steps"][:, 0].mean()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{SWEEP} --agent joint-clusterin", "did you mean 'joint-clustering'"),
        (f"{SWEEP} --env Goalgrid", "did you mean 'GoalGrid'"),
        (f"{SWEEP} --env CartPole-v1", "use GoalGrid"),
        (f"{SWEEP} --grid concentraton=1,2", "did you mean 'concentration'"),
        (f"{SWEEP} --grid concentration=1,nan", "concentration must be a finite number"),
        (f"{SWEEP} --grid concentration=1,x", "concentration must be a single number"),
        (f"{SWEEP} --grid concentration", "takes FIELD=VALUE"),
        (f"{SWEEP} --grid discount=0 --grid discount=.5", "twice"),
        (f"{SWEEP} --set discount=2", "discount must be"),
        (f"{SWEEP} --seeds 0", "seeds must be"),
        (f"{SWEEP} --episodes 17", "only 16"),
        (f"{SWEEP} --episodes many", "--episodes"),
        (f"{SWEEP} --start runs.nc", "cannot read runs.nc"),
        ("sweep --agent joint-clustering", "--env"),
        ("reproduce franklin2081", "did you mean 'franklin2018'"),
        ("reproduce franklin2018", "runs.nc"),
    ],
)
def test_bad_input_is_one_line_and_costs_no_file(command, message, tmp_path, capsys, compilations):
    (tmp_path / "runs.nc").write_text("old")
    assert run(f"{command} --out runs.nc") == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    assert not compilations


@pytest.mark.parametrize(
    ("expected", "flag", "status"), [(True, "", 1), (True, "--quick", 0), (False, "", 0)]
)
def test_only_an_expected_claim_of_a_full_run_can_fail(
    expected, flag, status, tmp_path, monkeypatch
):
    report = Report([Claim("[/odd] text", "a paper", 1.0, 2.0, False, expected)], {}, {})
    monkeypatch.setitem(EXPERIMENTS, "made-up", lambda quick: report)
    assert run(f"reproduce made-up --out here {flag}") == status
    assert json.loads((tmp_path / "here/claims.json").read_text())[0]["holds"] is False


def test_an_experiment_that_breaks_leaves_earlier_results(tmp_path, monkeypatch):
    monkeypatch.setitem(EXPERIMENTS, "made-up", lambda quick: Report([], {"figure": None}, {}))
    (tmp_path / "claims.json").write_text("old")
    with pytest.raises(AttributeError):
        run("reproduce made-up --out .")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_reproduce_all_runs_each_apart_and_names_the_failures(monkeypatch, capsys):
    names, calls = ["a", "b", "b-full"], []

    def pretend(commands, at_once):
        calls.append(([" ".join(line[3:]) for line in commands.values()], at_once))
        return ["a"]

    monkeypatch.setattr("jaxrl_struct.cli.reproducing.in_new_process", lambda _: (names, 3))
    monkeypatch.setattr("jaxrl_struct.cli.reproducing.failures", pretend)
    assert run("reproduce --all --out here") == run("reproduce --all --quick --jobs 2") == 1
    assert calls[0] == (["reproduce a --out=here/a", "reproduce b --out=here/b"], 3)
    assert calls[1] == ([f"reproduce {x} --out=results/{x} --quick" for x in names], 2)
    assert capsys.readouterr().out.startswith("Failed: a\n")
    assert run("reproduce --all --jobs 0") == run("reproduce schultz1997 --jobs 2") == 2
    assert run("reproduce") == run("reproduce a --all") == 2
