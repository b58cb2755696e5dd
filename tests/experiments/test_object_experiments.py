import pytest

from jaxrl_struct.experiments import reproduce


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "claims", "files"),
    [
        ("diuk2008", 6, 1),
        ("kansky2017", 8, 2),
        ("battaglia2016", 4, 2),
        ("raposo2017", 3, 1),
        ("santoro2017", 4, 1),
        ("santoro2017-pixels", 1, 1),
        ("denil2017", 3, 1),
        ("garnelo2016", 3, 1),
        ("rusu2016", 4, 1),
    ],
)
def test_a_quick_run_writes_its_claims_and_runs(name, claims, files, tmp_path):
    report = reproduce(name, tmp_path, quick=True)
    assert (len(report.claims), len(list(tmp_path.glob("*.nc")))) == (claims, files)
