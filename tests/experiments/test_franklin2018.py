import json

import numpy as np
import pytest
import xarray as xr

import jaxrl_struct as jrs
from jaxrl_struct.cli import main
from jaxrl_struct.experiments.report import mean_is_positive, mean_matches

pytestmark = pytest.mark.slow


def test_the_command_reproduces_the_paper(tmp_path):
    assert main(["reproduce", "franklin2018", "--out", str(tmp_path)]) == 0
    claims = json.loads((tmp_path / "claims.json").read_text())
    assert sum("total steps" in claim["claim"] for claim in claims) == 10
    for claim in claims:
        assert list(claim) == ["claim", "source", "reference", "measured", "holds", "expected"]
        assert claim["holds"] is True
    assert {file.stem for file in tmp_path.glob("*.png")} == {"simulation1", "simulation2", "meta"}
    flat = jrs.load(tmp_path / "simulation1_flat.nc")
    assert flat.sizes["seed"] == 2000
    assert float(flat["steps"].sum("episode").mean()) == claims[0]["measured"]
    np.testing.assert_allclose(flat["mapping_divergence"].sel(step_in_context=1), 12, rtol=1e-5)


@pytest.mark.parametrize(("mean", "holds"), [(19.9, True), (20.1, False), (-20.1, False)])
def test_a_claim_allows_four_combined_standard_errors(mean, holds):
    sample = xr.DataArray([-3.0, 3.0])  # its standard error is 3
    assert mean_matches("", "", sample, mean, error=4).holds is holds
    assert mean_is_positive("", "", sample + mean, 0).holds is (mean > 12)
