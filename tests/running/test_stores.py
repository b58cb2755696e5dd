import errno
import json
import pickle
import random
import re
import resource
import shutil
import subprocess
import sys
import time
import tracemalloc
from functools import partial
from pathlib import Path

import h5py
import jax
import numpy as np
import pytest
import xarray as xr

import jaxrl_struct as jrs
from jaxrl_struct.cli import main
from jaxrl_struct.running import chunks, program, stepwise
from jaxrl_struct.running.describing import code_digest
from jaxrl_struct.running.plan import Plan
from jaxrl_struct.running.results import Results
from jaxrl_struct.running.stores import frames, loading, parts, store
from tests.deep.probes import Probe
from tests.examples import Chain, ChainParams, Learner

pytestmark = pytest.mark.slow


GRID = {"discount": [0.5, 0.9], "length": [2, 3]}


def sweep(agent=None, params=None, **changes):
    options = {"seeds": 6, "episodes": 5, "grid": GRID, "record": "error", "final_states": True}
    return jrs.sweep(agent or Learner(), Chain(), params, **options | changes)


def assert_same(found, expected):
    xr.testing.assert_identical(found, expected)
    assert list(found.dtypes.items()) == list(expected.dtypes.items())


@pytest.fixture
def out(tmp_path):
    return tmp_path / "runs.nc"


@pytest.fixture
def computed(monkeypatch):
    """The seed of each run that is computed."""
    seeds, run = [], stepwise._run_chunk

    def noted(starts, program, results, chunk, report):
        seeds.extend(results.plan.seeds[chunk.indices["seed"][: chunk.count]])
        run(starts, program, results, chunk, report)

    monkeypatch.setattr(stepwise, "_run_chunk", noted)
    return seeds


@pytest.fixture
def tiny_blocks(monkeypatch):
    for module in (frames, parts):
        monkeypatch.setattr(module, "BLOCK_BYTES", 700)


def interrupted(out, **changes):
    """Stop a sweep just before its parts are joined, and return them."""

    def stop(*_):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store.Store, "_join", stop)
        with pytest.raises(KeyboardInterrupt):
            sweep(out=out, **changes)
    return sorted(out.parent.glob("runs.nc.parts/*.part"))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"seeds": [9, 2, 5], "per_seed": {"learning_rate": [0.1, 0.2, 0.3]}},
        {"episodes": None, "steps": 30, "grid": None},
        {"grid": {"length": {"short": 2, "long": 5}, "discount": [0.1, 0.2, 0.3]}, "seeds": 1},
    ],
    ids=str,
)
@pytest.mark.usefixtures("tiny_blocks")
def test_a_stored_sweep_equals_one_in_memory_and_is_one_plain_file(changes, out):
    expected = sweep(**changes)
    assert_same(sweep(out=out, **changes), expected)
    assert_same(xr.load_dataset(out, engine="h5netcdf"), expected)
    assert list(out.parent.iterdir()) == [out]


def test_trials_and_deep_agents_are_stored_too(tmp_path):
    deep = jrs.agents.A2OC(num_envs=2, network=jrs.networks.MLP((4,)))
    cases = [
        (jrs.agents.OpAL(), jrs.make("LeanBandit"), {"episodes": 9, "seeds": 300}),
        (deep, (Probe(),), {"steps": 64, "seeds": 3, "final_states": True}),
    ]
    for index, (agent, task, options) in enumerate(cases):
        out = tmp_path / str(index)
        jrs.sweep(agent, *task, out=out, **options | {"seeds": 2})
        found, expected = (jrs.sweep(agent, *task, out=x, **options) for x in (out, None))
        xr.testing.assert_allclose(found, expected, atol=1e-5)
        assert (found.attrs, found.dtypes) == (expected.attrs, expected.dtypes)


@pytest.mark.usefixtures("tiny_blocks")
def test_only_new_seeds_are_computed_and_none_is_dropped(out, computed):
    draw = {"per_seed": {"learning_rate": jax.random.uniform}}
    expected = sweep(seeds=9, **draw)
    for seeds, new in ((4, [0, 1, 2, 3]), (4, []), (6, [4, 5]), ([8, 1], [8]), ([3, 2], [])):
        computed.clear()
        runs = sweep(seeds=seeds, out=out, **draw)
        assert sorted(computed) == sorted(4 * new)
        assert json.loads(runs.attrs["config"])["seeds"] == seeds
        assert runs["steps"].equals(expected["steps"].sel(seed=runs["seed"]))
    assert json.loads(jrs.load(out).attrs["config"])["seeds"] == [0, 1, 2, 3, 4, 5, 8]
    assert_same(sweep(seeds=9, out=out, **draw), expected)


@pytest.mark.parametrize(
    ("agent", "task"), [(Learner(), (Chain(),)), (jrs.agents.OpAL(), jrs.make("LeanBandit"))]
)
def test_runs_are_stored_before_their_chunk_ends(agent, task, out, monkeypatch):
    sweep = partial(jrs.sweep, agent, *task, seeds=4000, episodes=5, record="action")
    expected, sizes, add = sweep(), [], parts.Parts.add
    monkeypatch.setattr(store.Store, "seconds_between", 0)
    monkeypatch.setattr(program, "_SECONDS_PER_CALL", 1e-9)
    monkeypatch.setattr(parts.Parts, "add", lambda *x: sizes.append(len(x[1].rows)) or add(*x))
    assert_same(sweep(out=out), expected)
    assert sum(sizes) == 4000
    assert max(sizes) <= 128


KILLED = """
import sys, time
import jaxrl_struct as jrs
from jaxrl_struct.running import layouts
from jaxrl_struct.running.stores import parts, store

# Small chunks and a slow disk, so that kills land in every phase of a short sweep.
layouts._CPU_CHUNK, write, stock = 8, parts.Path.write_bytes, store.Store._take_stock
parts.Path.write_bytes = lambda to, x: (write(to, x[:100]), time.sleep(0.02), write(to, x))
agent, task = jrs.agents.QLearning(), jrs.make("FourRooms")
options = dict(seeds=int(sys.argv[2]), episodes=3, grid={"discount": [0.5, 0.9]}, record="action")
expected = jrs.sweep(agent, *task, **options)
store.Store._take_stock = lambda *x: (stock(*x), print(x[0]._is_done.sum(), flush=True))
sys.exit(not jrs.sweep(agent, *task, out=sys.argv[1], **options).identical(expected))
"""


def test_a_sweep_killed_at_random_ends_equal_to_an_uninterrupted_one(out, pytestconfig):
    kills, rng, done = pytestconfig.getoption("--kills"), random.Random(0), []
    command = [sys.executable, "-c", KILLED, out, str(60 * kills)]
    for _ in range(kills):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
            done.append(int(child.stdout.readline()))
            while child.poll() is None and not any(out.parent.rglob("*.part")):
                time.sleep(0.01)  # a busy machine may be slow to store the first
            time.sleep(rng.uniform(0.05, 0.4))
            child.kill()
    assert done == sorted(done)
    assert 0 == done[0] < done[-1]
    subprocess.run(command, check=True)
    assert list(out.parent.iterdir()) == [out]


class Edited(Learner):
    def policy(self, q, obs):
        return super().policy(2 * q, obs)


Edited.__name__ = "Learner"
CHANGES = [
    ({"agent": Learner(learning_rate=0.4)}, r"learning_rate \(0.5, not 0.4\)"),
    ({"params": ChainParams(pay=2.0)}, "pay"),
    ({"episodes": 6}, "episodes"),
    ({"grid": GRID | {"length": [2, 4]}}, "length"),
    ({"grid": dict(reversed(GRID.items()))}, "the order of grid"),
    ({"grid": GRID | {"length": {"short": 2, "long": 3}}}, "other names in grid"),
    ({"learn": False}, "learn"),
    ({"final_states": False}, "final_states"),
    ({"agent": Edited()}, "other code"),
    ({"agent": Edited(), "seeds": [50]}, "other code"),
]


@pytest.mark.parametrize("finished", [True, False])
def test_a_change_is_refused_until_it_may_overwrite(finished, out, computed):
    sweep(out=out) if finished else interrupted(out)
    computed.clear()
    for changes, message in CHANGES:
        with pytest.raises(ValueError, match=f"{message}.*overwrite=True"):
            sweep(out=out, **changes)
    shutil.copytree(out.parent, copy := out.parent / "copy")
    found = sweep(out=out)
    assert not computed
    assert_same(found, sweep())
    assert_same(sweep(Edited(), out=copy, overwrite=True), sweep(Edited()))


def test_other_starts_and_values_by_seed_are_refused(tmp_path):
    trained, rates = sweep(), {"learning_rate": [0.1, 0.2]}
    sweep(seeds=2, start=trained.sel(seed=[0, 1]), out=tmp_path / "a")
    found = sweep(start=trained, out=tmp_path / "a")
    xr.testing.assert_equal(found, sweep(start=trained))
    with pytest.raises(ValueError, match="another start"):
        sweep(start=found, out=tmp_path / "a")
    sweep(seeds=2, per_seed=rates, out=tmp_path / "b")
    with pytest.raises(ValueError, match="other per_seed values"):
        sweep(seeds=[1, 0], per_seed=rates, out=tmp_path / "b")


@pytest.mark.usefixtures("tiny_blocks")
def test_damaged_parts_are_computed_again(out, computed):
    cut, flipped, gone, *_ = files = interrupted(out)
    lost = sum(len(parts.read_part(file).rows) for file in files[:3])
    contents = bytearray(flipped.read_bytes())
    contents[contents.index(parts.read_part(flipped).arrays["state.value"].tobytes())] ^= 1
    flipped.write_bytes(contents), cut.write_bytes(cut.read_bytes()[:-40]), gone.unlink()
    (cut.parent / "labels.nc").write_text("damaged")
    computed.clear()
    found = sweep(out=out)
    assert len(computed) == lost
    assert_same(found, sweep())


@pytest.mark.usefixtures("tiny_blocks")
def test_a_damaged_block_of_the_file_is_computed_again(out, computed):

    expected = sweep(out=out)
    with h5py.File(out) as file:
        chunk = file["steps"].id.get_chunk_info(2)
    contents = bytearray(out.read_bytes())
    contents[chunk.byte_offset + chunk.size // 2] ^= 4
    out.write_bytes(contents)
    with pytest.raises(ValueError, match="cannot read"):
        jrs.load(out)
    with pytest.raises(ValueError, match="ask for all its seeds"):
        sweep(seeds=2, out=out)
    computed.clear()
    assert_same(sweep(out=out), expected)
    assert 0 < len(computed) < 6


@pytest.mark.parametrize("limit", [1000, 20_000, 40_000])
def test_a_full_disk_is_an_error_that_loses_nothing(limit, out, computed):
    """No file may pass the limit, so labels, parts or the joining fail in turn."""
    before, usual = sweep(seeds=2, out=out), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    try:
        with pytest.raises(OSError, match="Finished runs are kept") as caught:
            sweep(seeds=200, out=out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert caught.value.errno == errno.EFBIG
    assert_same(jrs.load(out), before)
    kept = sum(len(parts.read_part(x).rows) for x in out.parent.glob("*/*.part"))
    computed.clear()
    found = sweep(seeds=200, out=out)
    assert len(computed) == 4 * 198 - kept
    assert_same(found, sweep(seeds=200))


def test_code_that_only_reads_another_field_is_other_code():
    assert code_digest(lambda a, b: 2 * a, 1.0, 1.0) != code_digest(lambda a, b: 2 * b, 1.0, 1.0)


def test_no_flipped_bit_of_the_file_gives_other_numbers(out):
    expected = sweep(out=out, seeds=[3, 1], grid=None, record=(), final_states=False)
    whole, outcomes = out.read_bytes(), []
    marks = [m.start() for m in re.finditer(b"TREE|FAHD|FADB|OHDR|\x78[\x01\x5e]", whole)]
    for place in (mark + offset for mark in marks for offset in (6, 9)):
        out.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            outcomes.append(jrs.load(out).equals(expected))
        except ValueError:
            outcomes.append("refused")
    assert "refused" in outcomes
    assert False not in outcomes


def test_parts_of_an_abandoned_overwrite_never_reach_the_file(out):
    slow, fast = ({"seeds": 2, "per_seed": {"learning_rate": [x, x]}} for x in (0.1, 0.9))
    before = sweep(out=out, **slow)
    interrupted(out, overwrite=True, **fast)
    sweep(out=out, **slow | {"seeds": [7, 8]})
    assert jrs.load(out)["state.value"].sel(seed=[0, 1]).equals(before["state.value"])
    assert jrs.load(out, unfinished=True)["finished"].sel(seed=[0, 1]).all()


def test_lazy_results_never_read_a_newer_file(out, monkeypatch):
    monkeypatch.setattr(loading, "LARGEST_IN_MEMORY", 0)
    sweep(seeds=[5, 6], out=out)
    (lazy := jrs.load(out)).close()
    sweep(seeds=8, out=out)
    with pytest.raises(ValueError, match="has changed since"):
        lazy["steps"].load()


def test_chunks_with_checkpoints_keep_their_runs_when_some_are_done():
    results = Results(Plan({"agent": Learner()}, 10, None, None), dict, {})
    task = chunks.Task(None, 3, None, keeps_chunks=True)
    first, *later = (runs for _, runs in chunks._spans(results, [task]))
    results.missing = lambda _: np.arange(len(first), 10)
    assert [runs for _, runs in chunks._spans(results, [task])] == later


def test_a_second_writer_is_refused_and_harms_nothing(out):
    files = interrupted(out)
    with parts.Parts(out).locked(), pytest.raises(ValueError, match="another sweep is writing"):
        sweep(out=out, overwrite=True, episodes=2)
    assert all(file.exists() for file in files)


def test_what_an_unfinished_sweep_has_can_be_read_and_outlasts_a_smaller_call(out, computed):
    expected, (gone, *_) = sweep(), interrupted(out)
    lost = len(parts.read_part(gone).rows)
    gone.unlink()
    with pytest.raises(ValueError, match="unfinished=True"):
        jrs.load(out)
    so_far = jrs.load(out, unfinished=True)
    assert (~so_far["finished"]).sum() == lost
    assert so_far["steps"].equals(expected["steps"].where(so_far["finished"]))
    computed.clear()
    sweep(seeds=1, out=out), sweep(out=out)
    assert len(computed) == lost


def test_failed_runs_reach_the_file_only_when_asked_for(out, computed):
    grid = {"grid": {"inverse_temperature": [1.0, np.inf]}}
    with pytest.raises(jrs.FailedRunsError) as caught:
        sweep(out=out, **grid)
    assert not out.exists()
    expected = sweep(keep_failed=True, **grid)
    assert_same(caught.value.runs, expected)
    computed.clear()
    assert_same(sweep(out=out, keep_failed=True, **grid), expected)
    assert not computed
    with pytest.raises(jrs.FailedRunsError):
        sweep(out=out, **grid)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_no_pickle_is_ever_opened(out, tmp_path):
    trap, (first, *_) = Trap(tmp_path / "ran"), interrupted(out)
    with first.open("wb") as file:
        np.savez(file, *[np.array([trap])] * 3)
    (tmp_path / "pickled.nc").write_bytes(pickle.dumps(trap))
    with pytest.raises(ValueError, match="cannot read"):
        jrs.load(tmp_path / "pickled.nc")
    jrs.load(out, unfinished=True), sweep(out=out)
    assert not trap.path.exists()


def test_memory_does_not_follow_the_results_and_large_files_open_lazily(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "LARGEST_IN_MEMORY", 2**20)
    agent, task, peaks = jrs.agents.DeltaRule(), jrs.make("LeanBandit"), []
    for seeds in (1, 20_000, 200_000):
        tracemalloc.start()
        runs = jrs.sweep(agent, *task, seeds=seeds, episodes=100, out=tmp_path / str(seeds))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 0.1 * runs.nbytes
    last = jrs.sweep(agent, *task, seeds=[199_999], episodes=100)
    xr.testing.assert_equal(runs.isel(seed=[-1]), last)


def test_too_much_is_refused_at_once_with_its_size(out, compilations):
    with pytest.raises(ValueError, match=r"would take 36,000.0 GB.*out="):
        sweep(seeds=10**6, episodes=10**6)
    with pytest.raises(ValueError, match=r"would take 36,000,000.000 GB, but the disk"):
        sweep(seeds=10**6, episodes=10**9, out=out)
    assert not compilations
    assert not list(out.parent.iterdir())


def test_the_command_line_resumes_and_names_its_own_flag(out, capsys, computed):
    command = f"sweep --agent opal --env LeanBandit --episodes 9 --out {out} --seeds".split()
    assert main([*command, "3"]) == main([*command, "5"]) == 0
    assert sorted(computed) == [0, 1, 2, 3, 4]
    assert f"{float(jrs.load(out)['reward'].sum()) / 5:.1f}" in capsys.readouterr().out
    assert main([*command, "5", "--episodes", "8"]) == 2
    assert "episodes (9, not 8)" in (error := capsys.readouterr().err)
    assert "--overwrite" in error
    assert main([*command, "5", "--episodes", "8", "--overwrite"]) == 0
