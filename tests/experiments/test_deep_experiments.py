import pytest

from jaxrl_struct.experiments import reproduce

pytestmark = pytest.mark.training


@pytest.mark.parametrize(
    ("name", "claims", "files"), [("harb2018", 2, 1), ("bacon2017-deep", 3, 2), ("minatar", 2, 5)]
)
def test_a_quick_run_writes_its_runs_and_has_learned_little(name, claims, files, tmp_path):
    report = reproduce(name, tmp_path, quick=True)
    assert (len(report.claims), len(list(tmp_path.glob("*.nc")))) == (claims, files)
    assert all(0 <= claim.measured < 2 for claim in report.claims)
