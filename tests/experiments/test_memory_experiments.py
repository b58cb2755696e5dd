import pytest

from jaxrl_struct.experiments import reproduce


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "claims", "files"),
    [("graves2014", 8, 2), ("graves2016", 2, 1), ("hammond2006", 28, 2)],
)
def test_a_quick_run_writes_its_claims_and_runs(name, claims, files, tmp_path):
    report = reproduce(name, tmp_path, quick=True)
    assert (len(report.claims), len(list(tmp_path.glob("*.nc")))) == (claims, files)
