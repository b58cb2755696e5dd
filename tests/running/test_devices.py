"""One device, eight, and two processes give the same runs."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr

import jaxrl_struct as jrs
from tests.running import on_devices

pytestmark = pytest.mark.training


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    return on_devices.results(tmp_path_factory.mktemp("one device"))


def run(folder, *processes):
    command = [sys.executable, Path(on_devices.__file__), folder]
    children = [subprocess.Popen([*command, *map(str, each)]) for each in processes]
    try:
        assert [child.wait(900) for child in children] == [0] * len(children)
    finally:
        for child in children:
            child.kill()


def assert_all_agree(folder, rank, expected):
    for name, runs in expected.items():
        found = jrs.load(folder / f"{name}-{rank}.nc")
        xr.testing.assert_allclose(found, runs, atol=1e-3 if name == "fit" else 1e-5)
        assert found.attrs.get("config") == runs.attrs.get("config")


def test_eight_devices(expected, tmp_path):
    run(tmp_path, [8])
    assert_all_agree(tmp_path, 0, expected)
    xr.testing.assert_identical(expected["resumed"], expected["pool"])


def test_two_processes_of_two_devices(expected, tmp_path):
    # Gloo listens at the address of the host's name.
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("this host's name does not lead to the loopback interface")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    run(tmp_path, [2, port, 0], [2, port, 1])
    for rank in range(2):
        assert_all_agree(tmp_path, rank, expected)
        settings, disk, changed, alone = (tmp_path / f"refusals-{rank}.txt").read_text().split("\n")
        assert "differ in their settings" in settings
        assert "shared disk" in disk
        assert "differs in agent" in changed
        assert alone == f"alone {3 + rank}"
