import signal
import sys

import psutil
import pytest

from jaxrl_struct.cli.processes import failures


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def python(code):
    return [sys.executable, "-c", f"import os, sys, time\n{code}"]


def test_each_output_is_whole_and_a_killed_command_has_a_cause(capsys):
    commands = {
        "a": python("sys.exit('broken')"),
        "b": python("print('fine')"),
        "c": python("os.kill(os.getpid(), 9)"),
    }
    assert failures(commands, 1) == ["a", "c"]
    told = "Started a\na\nbroken\nStarted b\nb\nfine\nStarted c\nc\nEnded by signal 9."
    assert capsys.readouterr().out.startswith(told)


def test_commands_run_at_once():
    meeting = """
os.mkdir(str(os.getpid()))
deadline = time.time() + 60
while len(os.listdir()) < 2:
    assert time.time() < deadline
    time.sleep(0.01)
"""
    assert failures(dict.fromkeys("ab", python(meeting)), 2) == []


def test_stopping_ends_what_runs_and_starts_no_more(tmp_path):
    stopping = "time.sleep(0.5); os.kill(os.getppid(), 15); time.sleep(60); os.mkdir('went on')"
    handler, children = signal.getsignal(signal.SIGTERM), psutil.Process().children()
    with pytest.raises(KeyboardInterrupt):
        failures({"a": python(stopping), "b": python("os.mkdir('started')")}, 1)
    assert not list(tmp_path.iterdir())
    assert set(psutil.Process().children()) <= set(children)
    assert signal.getsignal(signal.SIGTERM) == handler
