"""Writing tables so that a spreadsheet takes text for text."""

import os
from pathlib import Path
from typing import Any

import pandas as pd

from jaxrl_struct.running.storage import staged_file

DELIMITERS = {".csv": ",", ".tsv": "\t"}
_STARTS_FORMULA = ("=", "+", "-", "@", "\t", "\r")


def require_table_name(path: str | os.PathLike[str]) -> None:
    """Raise a ValueError unless `write_table` knows the file's kind."""
    if Path(path).suffix.lower() not in (*DELIMITERS, ".xlsx"):
        raise ValueError(f"{path} must end in .csv, .tsv or .xlsx")


def write_table(table: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV, TSV or xlsx, by the file's ending. A named index becomes columns.

    In CSV and TSV, a text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    require_table_name(path)
    if not isinstance(table, pd.DataFrame | pd.Series):
        raise ValueError(
            f"write_table takes a DataFrame, such as fit.table, not a {type(table).__name__}"
        )
    table = pd.DataFrame(table)
    if named := [name for name in table.index.names if name is not None and name not in table]:
        table = table.reset_index(named)
    with staged_file(path) as scratch:
        if delimiter := DELIMITERS.get(Path(path).suffix.lower()):
            table.map(_as_text).rename(columns=_as_text).to_csv(scratch, sep=delimiter, index=False)
            return
        with scratch.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as writer:
            table.to_excel(writer, sheet_name="results", index=False)
            for row in writer.sheets["results"].iter_rows():
                for cell in (cell for cell in row if cell.data_type in ("f", "e")):
                    cell.data_type, cell.quotePrefix = "s", True


def _as_text(cell: Any) -> Any:
    return (
        f"'{cell}"
        if isinstance(cell, str) and cell.lstrip(" ").startswith(_STARTS_FORMULA)
        else cell
    )
