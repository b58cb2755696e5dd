"""Record the full runs in some folders, and rewrite the table: python docs/claims.py FOLDER..."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jaxrl_struct.experiments import EXPERIMENTS

DOCS = Path(__file__).parent
_HEAD = """\
| Experiment | Subject | Claims that hold | Claims that do not: measured, and reference |
|---|---|---|---|
"""


def record(folders: Iterable[Path], docs: Path = DOCS) -> None:
    """Keep the claims that `reproduce` wrote to each folder, and rewrite the page's table."""
    found = dict(map(_full_run, folders))
    for name, claims in found.items():
        lines = ",\n".join(json.dumps(claim, ensure_ascii=False) for claim in claims)
        (docs / "claims" / f"{name}.json").write_text(f"[\n{lines}\n]\n", encoding="utf-8")
    page = docs / "claims.md"
    introduction = page.read_text(encoding="utf-8").partition(_HEAD)[0]
    page.write_text(introduction + table(docs), encoding="utf-8")


def table(docs: Path = DOCS) -> str:
    """Return a row for each experiment, from the recorded claims."""
    return _HEAD + "".join(f"| {' | '.join(_cells(name, docs))} |\n" for name in EXPERIMENTS)


def _full_run(folder: Path) -> tuple[str, Any]:
    about = _read(folder / "run.json")
    if about["quick"]:
        raise ValueError(f"{folder} holds a quick run, which is too small to judge the claims")
    return about["experiment"], _read(folder / "claims.json")


def _cells(name: str, docs: Path) -> list[str]:
    subject = _escaped(str(EXPERIMENTS[name].__doc__).splitlines()[0])
    if not (path := docs / "claims" / f"{name}.json").exists():
        return [f"`{name}`", subject, "no run recorded", ""]
    claims = _read(path)
    misses = [_miss(claim) for claim in claims if not claim["holds"]]
    held = f"{len(claims) - len(misses)} of {len(claims)}"
    return [f"[`{name}`](claims/{name}.json)", subject, held, "<br>".join(misses)]


def _miss(claim: dict[str, Any]) -> str:
    text = f"{_escaped(claim['claim'])}: {claim['measured']:.3g}, {claim['reference']:.3g}"
    return f"**{text}**" if claim["expected"] else text


def _escaped(text: str) -> str:
    return text.translate({ord(mark): f"\\{mark}" for mark in "|*_<"})


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


if __name__ == "__main__":
    try:
        record(map(Path, sys.argv[1:]))
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
