import numpy as np
import pytest

from jaxrl_struct.experiments import franklin2018_information, franklin2018_rooms, franklin2020

pytestmark = pytest.mark.training


def test_the_information_analysis_holds():
    report = franklin2018_information.run(quick=False)
    assert len(report.claims) > 20
    assert not report.failures
    # Noisy contexts cost 2 bits each if they count, so with 19 of them every guess is uniform.
    last = report.runs["noise"]["benefit"].sel(sequence="aligned", concentration="α = 1", noise=19)
    np.testing.assert_allclose(last, 0.9356, atol=1e-4)


def test_a_quick_run_of_the_rooms_is_within_its_errors(tmp_path):
    report = franklin2018_rooms.run(quick=True)
    report.write(tmp_path)
    assert len(report.claims) == 11
    assert not report.failures


def test_a_quick_run_of_2020_shows_each_agents_own_effect(tmp_path):
    report = franklin2020.run(quick=True)
    report.write(tmp_path)
    measured = {claim.claim.split(" (")[0]: claim.measured for claim in report.claims}
    for contrast, shows, lacks in (
        ("repeat − switch", "joint", "independent"),
        ("goal A − goal B", "independent", "joint"),
    ):
        ours = [measured[f"Experiment 1, {name}: {contrast}"] for name in (shows, lacks)]
        assert ours[0] > 0.1 > abs(ours[1])
