import json
from pathlib import Path

import pytest
import xarray as xr

import jaxrl_struct as jrs
from tests.examples import Chain, Learner

FORMAT_1 = Path(__file__).parents[1] / "data/format_1.nc"


@pytest.fixture(scope="module")
def runs():
    return jrs.sweep(
        Learner(), Chain(), seeds=3, episodes=2, grid={"discount": [0.1]}, record="error"
    )


def test_runs_come_back_identical(runs, tmp_path):
    jrs.save(runs, tmp_path / "new folder" / "runs.nc")
    loaded = jrs.load(tmp_path / "new folder" / "runs.nc")
    xr.testing.assert_identical(loaded, runs)
    assert loaded.dtypes == runs.dtypes


def test_a_full_disk_leaves_the_old_file_and_no_litter(runs, tmp_path, monkeypatch):
    def write_half(path, contents):
        path.write_text("half")
        raise OSError("No space left on device")

    (tmp_path / "runs.nc").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(OSError, match="No space"):
        jrs.save(runs, tmp_path / "runs.nc")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_format_1_opens_whole_and_its_agents_go_on():
    runs = jrs.load(FORMAT_1)
    assert json.loads(runs.attrs["config"])["agent"]["type"] == "JointClustering"
    visits = runs["state.counts.visits"].sum(axis=(-1, -2))
    assert (visits == runs["steps"].sum("episode")).all()
    assert (visits == runs["reward_divergence"].count("time")).all()
    agent, task = jrs.agents.JointClustering(), jrs.make("GoalGrid")
    later = jrs.sweep(agent, *task, seeds=2, episodes=1, start=runs, final_states=True)
    assert (later["state.counts.visits"].sum(axis=(-1, -2)) == visits + later["steps"][:, 0]).all()


def test_unreadable_files_are_named(runs, tmp_path):
    (tmp_path / "text.nc").write_text("seed,steps")
    jrs.save(runs.assign_attrs(format_version=99), tmp_path / "later.nc")
    for name, message in (
        ("text.nc", "cannot read"),
        ("none.nc", "cannot read"),
        ("later.nc", "upgrade"),
    ):
        with pytest.raises(ValueError, match=message):
            jrs.load(tmp_path / name)
