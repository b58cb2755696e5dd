import pytest

from jaxrl_struct.agents import AGENTS, AlphaZero
from jaxrl_struct.experiments import reproduce, throughput

pytestmark = pytest.mark.slow


def test_bayesian_search_beats_random_search_on_branin_even_in_a_quick_run(tmp_path):
    regret, against_random, _ = reproduce("shahriari2016", tmp_path, quick=True).claims
    assert regret.holds
    assert against_random.holds


def test_the_controller_finds_the_hidden_string(tmp_path):
    string, *cells = reproduce("zoph2017", tmp_path, quick=True).claims
    assert string.measured > 0.8  # of one search; chance gives 0.25
    assert all(-1 < claim.measured < 0.5 for claim in cells)


def test_the_benchmark_has_every_family_of_agents():
    families = {kind.__module__.split(".")[2] for kind in (*AGENTS.values(), AlphaZero)}
    assert set(throughput.FAMILIES) == families
