"""Sweeps in several threads share their compiled programs."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import MagicMock

import pytest

from jaxrl_struct.running import lockstep, program

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("module", "name"), [(program, "Program"), (lockstep, "Lockstep")])
def test_threads_that_ask_for_a_loop_at_once_get_the_same_one(module, name, monkeypatch):
    """Otherwise one thread's compiled loop is replaced by another's, which is not compiled yet."""
    both_inside = threading.Barrier(2, timeout=60)
    monkeypatch.setattr(module, "Compilable", lambda *_, **__: [both_inside.wait()])
    shared = MagicMock()
    type(shared).loop = vars(getattr(module, name))["loop"]
    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(lambda _: shared.loop, range(2))
    assert one is other is shared.loop
