import pytest

from jaxrl_struct.experiments import reproduce

pytestmark = pytest.mark.training


@pytest.mark.parametrize(
    ("name", "claims", "known_misses"), [("kulkarni2016", 5, 0), ("singh2004", 6, 2)]
)
def test_every_claim_comes_out_as_expected(name, claims, known_misses):
    found = reproduce(name).claims
    assert [claim.holds for claim in found] == [claim.expected for claim in found]
    assert (len(found), sum(not claim.expected for claim in found)) == (claims, known_misses)
