import inspect

import openpyxl
import pandas as pd
import pytest

from jaxrl_struct.cli import main
from tests.fitting import people


@pytest.fixture
def trials(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = people.flips([10, 30]).replace({"participant": {0: "007", 1: "=A1"}})
    table.rename(columns={"choice": "side"}).to_csv("trials.csv", sep=";", index=False)
    (tmp_path / "mine.py").write_text(inspect.getsource(people))
    return ["fit", "mine.py:Coin", "trials.csv", "--actions", "H,T", "--column", "choice=side"]


def test_a_users_agent_is_fitted_and_ids_stay_text_in_every_output(trials):
    more = ["--out", "fits.csv", "--regressors", "signals.xlsx", "--errors", "errors.tsv"]
    assert main([*trials, "--free", "chance=0:0.6", *more]) == 0
    fits = pd.read_csv("fits.csv", dtype={"participant": str})
    assert fits["participant"].tolist() == ["007", "'=A1"]
    assert fits["chance"].tolist() == pytest.approx([0.25, 0.6], abs=2e-3)
    assert pd.read_csv("errors.tsv", sep="\t")["valid"].tolist() == [True, False]
    ids = openpyxl.load_workbook("signals.xlsx").active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in ids] == [("007", "s")] * 40 + [
        ("=A1", "s")
    ] * 40


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--out", "trials.csv"], "a file of their own"),
        (["--out", "fits.nc"], "must end in .csv"),
        (["--actions", "H,X", "--out", "fits.csv"], "row 12, column 'side': 'T'"),
        (["--set", "chanse=1"], "did you mean 'chance'"),
    ],
)
def test_bad_input_is_one_line_and_changes_no_file(trials, more, message, capsys, tmp_path):
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert main([*trials, *more]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
