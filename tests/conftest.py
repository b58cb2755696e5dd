import gc
from pathlib import Path

import jax
import matplotlib
import pytest

from jaxrl_struct.running import direct, layouts, scoring

matplotlib.use("Agg")
gc.set_threshold(200_000)  # tracing makes many objects, and JAX's caches keep them alive


@pytest.fixture(autouse=True, scope="module")
def _room_to_compile():
    """Each compiled kernel takes memory mappings, and XLA aborts at Linux's limit of 65,530."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 15_000:
        programs = layouts._single, layouts._laid_out, layouts._in_lockstep
        for cached in (*programs, scoring._compiled, direct._compiled):
            cached.cache_clear()
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations():
    """A list that grows by one with every compilation."""
    seen = []

    def listen(event, *_, **__):
        if event.endswith("backend_compile_duration"):
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=3, help="how often to kill a stored sweep")
