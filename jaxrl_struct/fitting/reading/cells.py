"""Reading the cells of a table as people type them, and naming the one that is wrong."""

import dataclasses
import math
import re
import unicodedata
import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

CUT_OFF = "<cut off>"
"""Stands for the cells that a short line of a file lacks."""

_NO_VALUE = {"", "na", "n/a", "nan", "null", "none", "#n/a", ".", "<na>"}
_NO_LABEL = {"", "NA", "NaN", "#N/A"}
_WHOLE = re.compile(r"([+-]?\d{1,18})([.,]0{0,2}|\.0{4,})?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?P<mark>[.,' ])\d{3}((?P=mark)\d{3})*")
_WITH_DECIMALS = re.compile(rf"(?P<whole>{_GROUPED.pattern})(?!(?P=mark))[.,](?P<decimals>\d+)")


def text_of(cell: Any) -> str:
    """Return a cell's text, without the spaces around it."""
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return "" if pd.isna(cell) is True else str(cell)


def plain_text_of(cell: Any) -> str:
    """Return a cell's text with one spelling of each space, minus sign and accent."""
    return " ".join(unicodedata.normalize("NFKC", text_of(cell)).replace("−", "-").split())


def label_of(cell: Any) -> str:
    """Return a text that is the same for 1, 1.0 and "01"."""
    text = plain_text_of(cell)
    return str(int(whole[1])) if (whole := _WHOLE.fullmatch(text)) else text


def heading_of(cell: Any) -> str:
    """Return a text that is the same for "Set Size", "set_size" and "setSize"."""
    return re.sub(r"[\W_]", "", text_of(cell)).casefold()


def is_empty(text: str) -> bool:
    """Return whether a text is one of the ways to write that there is no value."""
    return text.casefold() in _NO_VALUE


@dataclasses.dataclass(frozen=True)
class Column:
    """A column's cells, with the row numbers that messages give."""

    name: str
    cells: pd.Series
    rows: NDArray[Any]

    @cached_property
    def _distinct(self) -> tuple[NDArray[np.intp], list[Any]]:
        codes, values = pd.factorize(self.cells, use_na_sentinel=False)
        return codes, values.tolist()

    def each(self, read: Callable[[Any], Any], dtype: Any = object) -> NDArray[Any]:
        """Return `read` of every cell."""
        codes, values = self._distinct
        return np.array([read(value) for value in values], dtype)[codes]

    def refuse(self, wrong: Mask, problem: str) -> None:
        """Raise a ValueError for the first wrong cell, if there is one."""
        for place in np.flatnonzero(wrong)[:1]:
            text, count = text_of(self.cells.iloc[place]), int(wrong.sum())
            where = f"row {self.rows[place]}, column {self.name!r}"
            if text == CUT_OFF:
                raise ValueError(f"{where}: the row ends before this column")
            value = repr(text[:60]) if text else "an empty cell"
            others = f" ({count - 1:,} more like it)" if count > 1 else ""
            raise ValueError(f"{where}: {value} {problem}{others}")

    def labels(self, needed: Mask, read: Callable[[Any], str] = label_of) -> NDArray[np.intp]:
        """Number the labels in order of appearance. Those of the `needed` rows are checked."""
        codes, values = self._distinct
        numbers, labels = pd.factorize(np.array([read(value) for value in values], object))
        numbers, missing = numbers[codes], (_NO_LABEL if read is label_of else {""}) | {CUT_OFF}
        self.refuse(needed & np.isin(labels, list(missing))[numbers], "is not a label")
        spelling: dict[str, str] = {}
        for number in np.unique(numbers[needed]):
            label = str(labels[number])
            if len(label) > 1 and (first := spelling.setdefault(label.casefold(), label)) != label:
                if read is label_of:
                    wrong = needed & (numbers == number)
                    self.refuse(wrong, f"differs from {first!r} only in case")
                warnings.warn(f"{first!r} and {label!r} are taken as two people", stacklevel=2)
        return numbers

    def numbers(self, needed: Mask) -> NDArray[np.float64]:
        """Return numbers, with NaN for empty cells. Those of the `needed` rows are checked."""
        values = self.parsed(needed)
        self.refuse(needed & np.isinf(values), "is not a number")
        return values

    def parsed(self, trusted: Mask) -> NDArray[np.float64]:
        """Return numbers, with NaN for empty cells and ∞ for any other."""
        if self.cells.dtype.kind in "biuf":
            return self.cells.to_numpy(float, na_value=np.nan)
        codes, values = self._distinct
        texts = list(map(plain_text_of, values))
        grouping = _grouping_marks([texts[code] for code in np.unique(codes[trusted])])
        return np.array([_number(text, grouping) for text in texts])[codes]


def _grouping_marks(texts: list[str]) -> set[str]:
    """Return the marks that make 1,234 a thousand: where it is beside 98.7, or 987 but no 9,87."""
    clear = (re.search(r"([.,])\d*$", text) for text in texts if not _GROUPED.fullmatch(text))
    decimal = {found[1] for found in clear if found}
    is_large = any(len(text) == 3 and text.isdigit() for text in texts)
    return {"'", " "} | ({".", ","} - decimal if decimal or is_large else set())


def _number(text: str, grouping: set[str]) -> float:
    if is_empty(text):
        return math.nan
    if (found := _GROUPED.fullmatch(text)) and (found["mark"] in grouping or len(text) > 8):
        text = re.sub(r"[^-\d]", "", text)
    elif not text.replace(".", "", 1).isdigit() and (both := _WITH_DECIMALS.fullmatch(text)):
        text = re.sub(r"[^-\d]", "", both["whole"]) + "." + both["decimals"]
    try:
        return float({"true": "1", "false": "0"}.get(text.casefold(), text.replace(",", ".")))
    except ValueError:
        return math.inf
