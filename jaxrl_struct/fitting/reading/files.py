"""Finding a table in a text file or a workbook."""

import csv
import io
import itertools
import os
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import ftfy
import numpy as np
import pandas as pd

from jaxrl_struct.fitting.reading.cells import CUT_OFF, heading_of, text_of

MAX_BYTES = 500_000_000
LINES_ABOVE_HEADER = 100
DELIMITERS = ",;\t|"

Line = tuple[int, Sequence[Any]]
"""A line's number in the file, and its cells."""


def read_table(source: str | os.PathLike[str], headings: Sequence[str]) -> pd.DataFrame:
    """Return the cells below the first line that holds `headings`, indexed by line number."""
    path = Path(source).expanduser()
    if not path.exists() or path.is_dir():
        raise ValueError(f"there is no file {path}")
    contents = _within_limit(path)
    is_workbook = contents.startswith(b"PK\x03\x04")
    readings = _sheets(path, contents) if is_workbook else _splittings(path, contents)
    found, widest = {}, []
    for name, lines in readings:
        for _, cells in itertools.islice(lines, LINES_ABOVE_HEADER):
            filled = list(filter(None, map(text_of, cells)))
            widest = max(widest, filled, key=len)
            if set(map(heading_of, headings)) <= set(map(heading_of, filled)):
                found[name] = _frame(cells, lines)
                break
        if found and not is_workbook:
            break
    if not found:
        missing = [x for x in headings if heading_of(x) not in map(heading_of, widest)]
        raise ValueError(
            f"{path} has no column {' or '.join(map(repr, missing))}; its columns seem to be "
            f"{widest[:30]}. Give your names for roles, as in columns={{'choice': 'key'}}"
        )
    if len(found) > 1:
        raise ValueError(f"{path} has trials on the sheets {list(found)}; put them on one")
    return found.popitem()[1]


def _within_limit(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over {MAX_BYTES:,} bytes; split it by participant")
    return path.read_bytes()


def _splittings(path: Path, contents: bytes) -> Iterator[tuple[str, Iterator[Line]]]:
    text = ftfy.guess_bytes(contents)[0].removeprefix("\ufeff")
    if "\0" in text:
        raise ValueError(f"{path} is neither text nor xlsx; save it as CSV or xlsx")

    def lines(delimiter: str) -> Iterator[Line]:
        stream, number = io.StringIO(text, newline=""), 1
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                if reader.line_num > number and _swallows_rows(cells, delimiter):
                    raise csv.Error("a quotation mark is never closed")
                yield number, cells
                number = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"cannot read row {number} of {path}: {error}") from None

    return ((delimiter, lines(delimiter)) for delimiter in DELIMITERS)


def _swallows_rows(cells: Sequence[str], delimiter: str) -> bool:
    """Return whether a cell of several lines goes on with what look like further rows."""
    later = (line for cell in cells for line in cell.splitlines()[1:])
    return any(line.count(delimiter) >= max(len(cells) - 1, 2) for line in later)


def _sheets(path: Path, contents: bytes) -> Iterator[tuple[str, Iterator[Line]]]:
    import openpyxl  # slow to import, and most files are text

    def opened(**options: Any) -> Any:
        try:
            with zipfile.ZipFile(io.BytesIO(contents)) as archive:
                if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
                    raise ValueError(f"{path} unpacks to over {MAX_BYTES:,} bytes; save it as CSV")
            return openpyxl.load_workbook(io.BytesIO(contents), read_only=True, **options)
        except (zipfile.BadZipFile, KeyError, OSError) as error:
            raise ValueError(f"cannot read {path} as xlsx ({error}); save it as CSV") from None

    def lines(sheet: Any) -> Iterator[Line]:
        """Read each formula as its saved result or, if it has none, as its own text."""
        sheet.reset_dimensions()  # some programs state them wrongly
        results = None
        for number, cells in enumerate(sheet.iter_rows(), 1):
            values = [_shown(cell) for cell in cells]
            for place in (i for i, cell in enumerate(cells) if cell.data_type == "f"):
                results = results or saved_results(sheet.title)
                saved = results[number - 1][place]
                is_text = saved.value is None and saved.data_type != "str"
                values[place] = values[place] if is_text else _shown(saved)
            yield number, _Padded(values)

    def saved_results(title: str) -> list[Any]:
        sheet = opened(data_only=True)[title]
        sheet.reset_dimensions()
        return list(sheet.iter_rows())

    return ((sheet.title, lines(sheet)) for sheet in opened().worksheets)


class _Padded(list[Any]):
    """A row of a sheet, where cells past the last are empty and not cut off."""


def _shown(cell: Any) -> Any:
    """Return a cell's value, with the leading zeros that a format such as 000 shows."""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return "" if cell.value is None else cell.value


def _frame(header: Sequence[Any], lines: Iterable[Line]) -> pd.DataFrame:
    names, numbers, rows = [text_of(cell).lstrip("\ufeff") for cell in header], [], []
    width = len(names)
    for number, cells in lines:
        if not any(map(text_of, cells)) or cells[1:width] == header[1:]:
            continue  # a blank line, or the header again where files were joined
        if extra := list(filter(None, map(text_of, cells[width:]))):
            raise ValueError(
                f"row {number} has {extra[0]!r} past the last column, {names[-1]!r}; "
                "is a delimiter part of a value?"
            )
        numbers.append(number)
        rows.append(
            [*cells[:width], *["" if type(cells) is _Padded else CUT_OFF] * (width - len(cells))]
        )
    return pd.DataFrame(np.array(rows, object).reshape(-1, width), numbers, names, dtype=object)
