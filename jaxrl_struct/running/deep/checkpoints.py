"""Files from which unfinished training goes on exactly where it was."""

import hashlib
import json
import os
import re
import reprlib
import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial
from numpy.typing import NDArray

from jaxrl_struct.running.describing import as_json
from jaxrl_struct.running.storage import staged_file

SECONDS_BETWEEN = 30.0
_WORK_PER_WRITE = 20  # a large replay buffer is written less often, to cost at most a twentieth
_SETTINGS = "settings.json"


def comparable(settings: Any) -> Any:
    """Return settings as JSON values that are the same in every process."""

    def sampled(leaf: Any) -> Any:
        steps = [0, *(2**power for power in range(31))]
        return [f"{float(leaf(n)):.5g}" for n in steps] if isinstance(leaf, Partial) else leaf

    text = as_json(jax.tree.map(sampled, settings, is_leaf=lambda x: isinstance(x, Partial)))
    return json.loads(re.sub(r" at 0x[0-9a-fA-F]+", "", text))


def claimed_folder(folder: Any, config: Mapping[str, Any]) -> Path:
    """Return the folder of a sweep's checkpoints, unless it holds those of another."""
    if not isinstance(folder, str | os.PathLike):
        raise ValueError(f"checkpoint must be the name of a folder, not {folder!r}")
    path, ours = Path(folder).expanduser() / _SETTINGS, comparable(config)
    if not path.exists():
        with staged_file(path) as scratch:
            scratch.write_text(json.dumps(ours), encoding="utf-8")
    try:
        theirs = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(
            f"{path} is damaged or is not ours; give checkpoint a new folder"
        ) from error
    if theirs != ours:
        raise ValueError(
            f"{folder} holds checkpoints that differ in {_difference(theirs, ours)}; repeat that "
            "call, or give checkpoint a new folder"
        )
    return path.parent


class Checkpoint:
    """The file of some runs, named by a digest of what sets them apart."""

    def __init__(self, folder: Path, seed: int, identity: Any, start: Any) -> None:
        digest = hashlib.sha256(json.dumps(comparable(identity)).encode())
        for leaf in start or ():
            digest.update(leaf.tobytes())
        self.path = folder / f"seed-{seed}-{digest.hexdigest()[:16]}.npz"
        self._next = time.monotonic() + SECONDS_BETWEEN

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

    def read(self, shapes: Mapping[str, Any]) -> dict[str, NDArray[Any]] | None:
        """Return the arrays, which include some of these shapes, or None if there is no file."""
        if not self.path.exists():
            return None
        remedy = "delete it to train those runs anew"
        try:
            with self.path.open("rb") as file, np.load(file) as stored:
                arrays = dict(stored)
        except (ValueError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(f"{self.path} is damaged; {remedy}") from error
        if any(name not in arrays or arrays[name].shape != x.shape for name, x in shapes.items()):
            raise ValueError(
                f"{self.path} was written by other code for the agent or task; {remedy}"
            )
        return arrays


def _difference(theirs: Any, ours: Any, name: str = "everything") -> str:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        key = next(key for key in ours | theirs if theirs.get(key, ...) != ours.get(key, ...))
        inner = name if key in ("fields", "type") else key
        return _difference(theirs.get(key), ours.get(key), inner)
    return f"{name} ({reprlib.repr(theirs)}, not {reprlib.repr(ours)})"
