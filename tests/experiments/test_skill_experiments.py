import pytest

from jaxrl_struct.experiments import clustered_options, silver2017

pytestmark = pytest.mark.training


def test_a_quick_run_of_clustered_options_meets_the_targets_of_four_rooms(tmp_path):
    report = clustered_options.run(quick=True)
    report.write(tmp_path)
    targets = [claim for claim in report.claims if claim.claim.startswith("4 rooms: steps")]
    assert len(targets) == 14
    assert all(claim.holds for claim in targets)


def test_a_quick_run_of_self_play_counts_positions_but_has_not_learned_yet(tmp_path):
    report = silver2017.run(quick=True)
    report.write(tmp_path)
    assert [claim.holds for claim in report.claims] == [True, True, False, False, False]
