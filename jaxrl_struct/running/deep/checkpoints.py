"""Files from which unfinished training goes on exactly where it was."""

import dataclasses
import json
import os
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.running.describing import difference, lasting_json
from jaxrl_struct.running.storage import staged_file

SECONDS_BETWEEN = 30.0
_WORK_PER_WRITE = 20  # a large replay buffer is written less often, to cost at most a twentieth
_SETTINGS, _NEW_FOLDER = "settings.json", "give checkpoint a new folder"


@dataclasses.dataclass(frozen=True)
class Folder:
    """The checkpoints of one sweep, whose groups of runs have these digests of their `programs`."""

    path: Path
    programs: set[str]

    @classmethod
    def claimed(cls, folder: Any, settings: Mapping[str, Any], programs: set[str]) -> Folder:
        """Return the folder, unless it holds the checkpoints of other settings."""
        if not isinstance(folder, str | os.PathLike):
            raise ValueError(f"checkpoint must be the name of a folder, not {folder!r}")
        path, text = Path(folder).expanduser() / _SETTINGS, lasting_json(settings)
        if not path.exists():
            with staged_file(path) as scratch:
                scratch.write_text(text, encoding="utf-8")
        try:
            theirs, ours = json.loads(path.read_bytes()), json.loads(text)
        except ValueError as error:
            raise ValueError(f"{path} is damaged or is not ours; {_NEW_FOLDER}") from error
        if theirs != ours:
            raise ValueError(
                f"{folder} holds checkpoints that differ in {difference(theirs, ours)}; repeat "
                f"that call, or {_NEW_FOLDER}"
            )
        return cls(path.parent, programs)

    def file(self, seed: int, runs: str, program: str) -> Checkpoint:
        """Return the checkpoint of the runs with this first seed and this digest."""
        path = self.path / f"seed-{seed}-{runs}-{program}.npz"
        for other in () if path.exists() else self.path.glob(f"seed-{seed}-{runs}-*.npz"):
            if other.stem.rpartition("-")[2] not in self.programs:
                raise ValueError(
                    f"{other} was trained by other code: a network, a schedule, the task or a "
                    f"library's version has changed; undo that, or {_NEW_FOLDER}"
                )
        return Checkpoint(path)


class Checkpoint:
    """The file of some runs."""

    def __init__(self, path: Path) -> None:
        self.path, self._next = path, time.monotonic() + SECONDS_BETWEEN

    @property
    def is_due(self) -> bool:
        """Whether it is time to write again."""
        return time.monotonic() >= self._next

    def write(self, arrays: Mapping[str, Any]) -> None:
        """Replace the file, or leave it as it was."""
        began = time.monotonic()
        with staged_file(self.path) as scratch:
            np.savez(scratch, allow_pickle=False, **arrays)
        now = time.monotonic()
        self._next = now + max(SECONDS_BETWEEN, _WORK_PER_WRITE * (now - began))

    def read(self) -> dict[str, NDArray[Any]]:
        """Return the arrays that were written."""
        try:
            with self.path.open("rb") as file, np.load(file) as stored:
                return dict(stored)
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{self.path} is damaged; delete it to train its runs anew") from error
