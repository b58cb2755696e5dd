import json

import pytest

from docs import claims
from jaxrl_struct.experiments import EXPERIMENTS, Claim, Report, reproduce


def test_the_page_shows_the_recorded_claims():
    assert (claims.DOCS / "claims.md").read_text(encoding="utf-8").endswith(claims.table())
    assert {file.stem for file in claims.DOCS.glob("claims/*")} <= EXPERIMENTS.keys()


def test_only_full_runs_are_recorded_and_a_surprise_stands_out(tmp_path, monkeypatch):
    found = [
        Claim("so", "a paper", 1, 1, True),
        Claim("|x|", "a paper", 1, 0.5, False),
        Claim("known", "a paper", 2, 0.25, False, expected=False),
    ]
    monkeypatch.setitem(EXPERIMENTS, "made-up", lambda quick: Report(found, {}, {}))
    (tmp_path / "claims").mkdir()
    (page := tmp_path / "claims.md").write_text("# Claims\n")
    reproduce("made-up", tmp_path / "full")
    reproduce("made-up", tmp_path / "smoke", quick=True)
    with pytest.raises(ValueError, match="smoke holds a quick run"):
        claims.record([tmp_path / "full", tmp_path / "smoke"], tmp_path)
    assert not list(tmp_path.glob("claims/*"))

    for _ in range(2):
        claims.record([tmp_path / "full"], tmp_path)
    title, _, _, first, *others, last = page.read_text(encoding="utf-8").splitlines()
    assert (title, len(others)) == ("# Claims", len(EXPERIMENTS) - 2)
    assert "no run recorded" in first
    assert last.endswith(r"| 1 of 3 | **\|x\|: 0.5, 1**<br>known: 0.25, 2 |")
    assert len(json.loads((tmp_path / "claims/made-up.json").read_text())) == 3
