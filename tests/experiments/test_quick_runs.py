import pytest

from jaxrl_struct.experiments import reproduce


@pytest.mark.training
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
        ("langford-hard-cases", 8, 2),
        ("sukhbaatar2018", 7, 1),
        ("kulkarni2016-deep", 2, 2),
        ("sukhbaatar2018-maze", 1, 3),
        ("florensa2018", 2, 2),
        ("usunier2017", 3, 4),
        ("graves2014", 8, 2),
        ("graves2016", 2, 1),
        ("reed2016", 3, 1),
        ("mikolov2015", 2, 1),
        ("conneau2017", 4, 1),
        ("lin2017", 4, 1),
        ("hammond2006", 28, 2),
    ],
)
def test_a_quick_run_writes_its_claims_and_runs(name, claims, files, tmp_path):
    report = reproduce(name, tmp_path, quick=True)
    assert (len(report.claims), len(list(tmp_path.glob("*.nc")))) == (claims, files)
