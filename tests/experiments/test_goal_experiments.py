import pytest

from jaxrl_struct.experiments import reproduce


@pytest.mark.parametrize(
    ("name", "claims", "known_misses"), [("kulkarni2016", 5, 0), ("singh2004", 6, 2)]
)
def test_every_claim_comes_out_as_expected(name, claims, known_misses):
    found = reproduce(name).claims
    assert [claim.holds for claim in found] == [claim.expected for claim in found]
    assert (len(found), sum(not claim.expected for claim in found)) == (claims, known_misses)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "claims", "files"),
    [
        ("langford-hard-cases", 8, 2),
        ("sukhbaatar2018", 7, 1),
        ("kulkarni2016-deep", 2, 2),
        ("sukhbaatar2018-maze", 1, 3),
        ("florensa2018", 2, 2),
        ("usunier2017", 3, 4),
    ],
)
def test_a_quick_run_writes_its_claims_and_runs(name, claims, files, tmp_path):
    report = reproduce(name, tmp_path, quick=True)
    assert (len(report.claims), len(list(tmp_path.glob("*.nc")))) == (claims, files)
