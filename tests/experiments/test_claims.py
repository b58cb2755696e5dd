import json

import pytest

from jaxrl_struct.cli import main

pytestmark = pytest.mark.training


@pytest.mark.parametrize(
    ("name", "claims", "known_misses"),
    [
        ("schultz1997", 14, 0),
        ("sutton1999", 48, 0),
        ("solway2014", 17, 0),
        ("machado2017", 14, 0),
        ("ribas-fernandes2011", 11, 0),
        ("bacon2017", 38, 2),
        ("collins2012", 17, 0),
        ("frank-badre2012", 21, 1),
        ("collins2013", 75, 3),
        ("collins2016", 58, 3),
        ("werchan2016", 5, 0),
        ("jaskir2023", 18, 0),
    ],
)
def test_every_claim_comes_out_as_expected(name, claims, known_misses, tmp_path):
    assert main(["reproduce", name, "--out", str(tmp_path)]) == 0
    found = json.loads((tmp_path / "claims.json").read_text())
    assert [claim["holds"] for claim in found] == [claim["expected"] for claim in found]
    assert (len(found), sum(not claim["expected"] for claim in found)) == (claims, known_misses)
    assert {file.suffix for file in tmp_path.iterdir()} == {".json", ".png", ".nc"}
