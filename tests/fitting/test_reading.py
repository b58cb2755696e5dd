import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import jaxrl_struct as jrs
from jaxrl_struct.fitting import codebook, read_trials, write_table
from jaxrl_struct.fitting.reading import files
from jaxrl_struct.fitting.reading.encoding import history_of

CLEAN = """participant,block,trial,set_size,stimulus,choice,reward,rt
007,1,1,2,café,1,0,0.5
007,1,2,2,dog,2,1,0.12
007,1,3,2,dog,3,1,1.25
007,2,1,1,owl,-1,-1,-1
007,2,2,1,owl,2,1,0.75
=A1,1,1,2,dog,3,0,0.151
=A1,1,2,2,café,1,,0.9
"""
HEADER, *ROWS = CLEAN.splitlines()


def lines(*rows):
    return "\n".join(rows) + "\n"


def read(tmp_path, contents, **more):
    (path := tmp_path / "trials").write_bytes(
        contents.encode() if isinstance(contents, str) else contents
    )
    return read_trials(path, **{"actions": [1, 2, 3], "min_rt": 0.15} | more)


def workbook(*title):
    book = openpyxl.Workbook()
    book.active.append(["notes"])
    sheet, frame = book.create_sheet(), pd.read_csv(io.StringIO(CLEAN))
    for row in (
        *title,
        list(frame),
        *frame.astype(object).where(frame.notna(), None).values.tolist(),
    ):
        sheet.append(row)
    for (cell,) in sheet.iter_rows(max_col=1):
        if cell.value == "007":
            cell.value, cell.number_format = 7, "000"
    book.save(saved := io.BytesIO())
    return saved.getvalue()


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lines(
        *(",".join(f'"{x}"' for x in row.split(",")) for row in (HEADER, *ROWS))
    ).replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "header case and spaces": lines(HEADER.title().replace("_", " ").replace(",", " , "), *ROWS),
    "spaces in cells": CLEAN.replace(",", " , "),
    "other spellings": CLEAN.replace("café", "cafe\u0301", 1).replace("-1", "−1"),
    "as NumPy saves it": "# "
    + CLEAN.replace(",3,1,", ",3.000e+00,1,").replace(",-1,-1", ",-1.000,-1"),
    "an empty column": lines(HEADER + ",context", *(row + "," for row in ROWS)),
    "blank rows": lines("", HEADER, ",,,,,,,", *ROWS[:3], "", *ROWS[3:], " ", ",,"),
    "a title and a remark": lines(
        "Learning, choice, and memory", "sep=,", HEADER, *ROWS, "End of file"
    ),
    "a padded remark": lines(HEADER, *ROWS, "Exported today,,,,,,,", "Mean,,,,,,0.5,0.6"),
    "joined files": lines(HEADER, *ROWS[:5], HEADER, *ROWS[5:]),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "floats and words": CLEAN.replace(",2,1,", ",2.0,TRUE,")
    .replace(",-1,-1,-1", ",NA,NA,")
    .replace(",1,,", ",1,NaN,"),
    "shuffled rows": lines(HEADER, *(ROWS[i] for i in (4, 6, 2, 0, 5, 3, 1))),
    "xlsx": workbook(["Study 1"], []),
}


@pytest.mark.parametrize("contents", FORMS.values(), ids=FORMS)
def test_a_file_as_people_save_it_gives_the_right_trials(contents, tmp_path):
    table = read(tmp_path, contents)
    assert table.counts.values.tolist() == [["007", 3, 1, 1], ["=A1", 2, 0, 0]]
    history = history_of(table, jrs.agents.RLWM())
    steps = history.steps
    assert steps.action.tolist() == [0, 2, 1, 2, 0]
    assert steps.reward.tolist() == [0, 1, 1, 0, 0]
    assert steps.feedback.tolist() == [True] * 4 + [False]
    assert steps.obs.stimulus.tolist() == [0, 1, 0, 0, 1]
    assert steps.obs.set_size.tolist() == [2, 2, 1, 2, 2]
    assert history.begins_block.tolist() == [False, False, True, True, False]
    book = codebook(table, jrs.agents.RLWM())
    assert book["label"].tolist() == ["café", "dog", "owl", "dog", "café"]


@pytest.mark.parametrize(
    ("rts", "limit", "kept"),
    [
        (("1,250", "149", "987"), 150, [1, 0, 1]),
        (("1.250", "149", "2.001"), 150, [1, 0, 1]),
        (("1,250.5", "149", "1 200"), 150, [1, 0, 1]),
        (("1,250", "149.5", "98,000.5"), 150, [1, 0, 1]),
        (("1.250", "149,5", "650"), 150, [1, 0, 1]),
        (("1,250", "0,149", "1"), 0.15, [1, 0, 1]),
        (("1.250", "1.149", "2"), 1.2, [1, 0, 1]),
    ],
)
def test_a_mark_groups_thousands_only_beside_plain_hundreds(rts, limit, kept, tmp_path):
    contents = lines("choice;reward;rt", *(f"1;1;{rt}" for rt in rts))
    assert read(tmp_path, contents, min_rt=limit).kept.tolist() == kept


def changed(row, old, new):
    return lines(
        HEADER, *(x.replace(old, new, 1) if i == row - 2 else x for i, x in enumerate(ROWS))
    )


@pytest.mark.parametrize(
    ("contents", "more", "message"),
    [
        (changed(4, ",3,1,", ",9,1,"), {}, r"row 4, column 'choice': '9' is not among \[1, 2, 3\]"),
        (changed(4, ",3,1,", ",3,-1,"), {}, "row 4, column 'reward': '-1' is no reward for RLWM"),
        (changed(4, ",3,1,", ",3,yes,"), {}, "row 4, column 'reward': 'yes' is not a number"),
        (changed(4, "1.25", ""), {}, "row 4, column 'rt': an empty cell is no reaction time"),
        (changed(4, "dog", ""), {}, "row 4, column 'stimulus': an empty cell"),
        (changed(7, "dog", "Dog"), {}, "row 7, column 'stimulus': 'Dog' differs from 'dog'"),
        (changed(4, "007", ""), {}, "row 4, column 'participant': an empty cell"),
        (changed(4, ",3,2,", ",3,0,"), {}, "row 4, column 'set_size': '0' is no set size"),
        (changed(4, ",3,", ",1,"), {}, "row 4, column 'trial': '1' comes twice"),
        (changed(4, "1.25", "1,25"), {}, "row 4 has '25' past the last column"),
        (changed(8, ",,0.9", ""), {"min_rt": None}, "row 8, column 'reward': the row ends before"),
        (changed(2, "café", '"café'), {}, "row 2 .* never closed"),
        (
            CLEAN.replace("participant", "Subject ID"),
            {},
            "no column 'participant', but has 'Subject ID'",
        ),
        (CLEAN.replace("stimulus", "what"), {}, "RLWM needs a column 'stimulus'"),
        (CLEAN.replace("participant", "prolific_pid"), {}, "but has 'prolific_pid'"),
        (CLEAN.replace("block", "blocks.thisN"), {}, "but has 'blocks.thisN'"),
        (CLEAN.replace("choice", "key"), {}, "no column 'choice'.*'key'"),
        (CLEAN.replace("set_size", "Reward"), {"columns": {"reward": "REWARD"}}, "2 columns named"),
        (CLEAN, {"columns": {"rt": "time"}}, "unknown column 'time'"),
        (CLEAN, {"columns": {"key": "choice"}}, r"write \{'choice': 'key'\}"),
        (CLEAN, {"min_rt": 150}, "min_rt is 150, but the median of column 'rt' is 0.625"),
        (CLEAN, {"min_rt": 5}, "every row .* is missed or filtered"),
        (CLEAN, {"actions": None}, "actions must list every possible choice"),
        (CLEAN, {"actions": 3}, "actions must list"),
        (CLEAN, {"missed": [2]}, "missed has 2"),
        (HEADER, {}, "must have 1 to"),
        (b"\x89PNG\0\0\xff\x81", {}, "neither text nor xlsx"),
        (workbook()[:200], {}, "cannot read .* as xlsx"),
    ],
    ids=lambda value: "" if not isinstance(value, str) or "\n" in value else value,
)
def test_a_fault_is_named(contents, more, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        history_of(read(tmp_path, contents, **more), jrs.agents.RLWM())


def test_a_dropped_row_is_counted_and_not_checked(tmp_path):
    table = read(
        tmp_path,
        lines(HEADER, *ROWS, "007,1,1,x,,q,?,0.1", "007,,,,,none,,x", "9,,,,,0,,"),
        missed=0,
    )
    assert table.counts.values.tolist() == [["007", 3, 2, 2], ["=A1", 2, 0, 0], ["9", 0, 1, 0]]
    assert len(history_of(table, jrs.agents.RLWM()).skipped) == 5


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="is over 100 bytes"):
        read(tmp_path, CLEAN)


def test_keys_choose_among_symbols_that_change_sides_and_the_test_comes_last():
    frame = pd.DataFrame(
        [
            ("test", 0, 20, 70, 39, None),
            ("training", 1, 20, 80, 37, 0),
            ("training", 0, 80, 20, 37, 1),
        ],
        columns=["phase", "trial", "left", "right", "choice", "reward"],
    )
    more = {"actions": [20, 70, 80], "offered": {37: "left", 39: "right"}}
    steps = history_of(
        read_trials(frame, phases=["training", "test"], **more), jrs.agents.OpAL()
    ).steps
    assert steps.action.tolist() == [2, 0, 1]
    assert steps.obs.available.tolist() == [[1, 0, 1], [1, 0, 1], [1, 1, 0]]
    with pytest.raises(ValueError, match=r"row 2, column 'trial': '0' comes twice.*phases="):
        read_trials(frame, **more)
    with pytest.raises(ValueError, match="row 0, column 'choice': '80' was not on offer"):
        read_trials(
            frame.drop(columns="trial").assign(choice=80), [20, 70, 80], offered=["left", "right"]
        )


def test_a_block_that_comes_back_is_not_joined_to_its_first_part():
    frame = pd.DataFrame({"block": list("aba"), "trial": [1, 2, 3], "choice": 1, "reward": 1})
    with pytest.raises(ValueError, match="row 2, column 'block': 'a' comes back"):
        read_trials(frame, [1, 2])


def test_participants_in_the_index_are_not_pooled():
    frame = pd.DataFrame({"participant": [5, 5, 3], "choice": 1, "reward": 1})
    table = read_trials(frame.set_index("participant"), [1, 2])
    assert (table.participants.tolist(), list(table.frame)) == ([5, 3], ["choice", "reward"])


def test_text_stays_text_in_every_file(tmp_path):
    ids = ["=A1", "007", "+x", "@y", "#N/A"]
    table = pd.DataFrame({"participant": ids, "=x": -1.5})
    write_table(table, tmp_path / "a.csv")
    found = pd.read_csv(tmp_path / "a.csv", dtype=str, keep_default_na=False)
    assert found.to_dict("list") == {
        "participant": ["'=A1", "007", "'+x", "'@y", "#N/A"],
        "'=x": ["-1.5"] * 5,
    }
    write_table(table.set_index("participant"), tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert [(x.value, x.data_type) for x in (*sheet["A"][1:], sheet["B1"])] == [
        (x, "s") for x in (*ids, "=x")
    ]
    assert np.all([x.value == -1.5 for x in sheet["B"][1:]])
