"""Reading the Stanford Natural Language Inference corpus (Bowman et al. 2015)."""

import json
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import ftfy
import ftfy.fixes
import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.language.entailment import LABELS

MAX_BYTES, MAX_WORDS = 2_000_000_000, 200
_PADDING, _UNKNOWN = "", "<unknown>"
_WORD = re.compile(r"\w+|[^\w\s]")
_KEYS = ("sentence1", "sentence2", "gold_label")


class Pairs(NamedTuple):
    """Sentences as rows of tokens, padded with 0.

    Attributes:
        labels: Places in `LABELS`.
        vocabulary: Each token's word. Token 1 stands for any word that it lacks.
        dropped: How many lines had the label "-", for no agreement.
    """

    premises: NDArray[np.int32]
    hypotheses: NDArray[np.int32]
    labels: NDArray[np.int32]
    vocabulary: tuple[str, ...]
    dropped: int


def read_snli(path: str | os.PathLike[str], vocabulary: Sequence[str] | None = None) -> Pairs:
    """Read a split with one JSON object on each line, in lower case.

    Without a `vocabulary` it makes one from this file. Give the training split's to the others.
    """
    path = Path(path).expanduser()
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} must be a file of at most {MAX_BYTES:,} bytes")
    if vocabulary is not None and tuple(vocabulary[:2]) != (_PADDING, _UNKNOWN):
        raise ValueError("vocabulary must be that of another split, from read_snli")
    tokens = {word: token for token, word in enumerate(vocabulary or (_PADDING, _UNKNOWN))}

    def token(word: str) -> int:
        return tokens.get(word, 1) if vocabulary else tokens.setdefault(word, len(tokens))

    rows, labels, dropped = [], [], 0
    text = ftfy.guess_bytes(path.read_bytes())[0].removeprefix("\ufeff")
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not line.strip():
            continue
        sentences, label = _parsed(line, f"{path}, line {number}")
        if label == "-":
            dropped += 1
        else:
            rows += [[token(word) for word in words] for words in sentences]
            labels.append(LABELS.index(label))
    if not labels:
        raise ValueError(f"{path} has no labelled pair")
    padded = np.zeros((len(rows), max(1, *map(len, rows))), np.int32)
    for into, row in zip(padded, rows, strict=True):
        into[: len(row)] = row
    return Pairs(padded[::2], padded[1::2], np.array(labels, np.int32), tuple(tokens), dropped)


def _parsed(line: str, where: str) -> tuple[list[list[str]], str]:
    try:
        pair = json.loads(line)
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{where} is not JSON ({error.msg}); use the corpus's .jsonl files"
        ) from None
    if not isinstance(pair, dict) or not all(isinstance(pair.get(key), str) for key in _KEYS):
        raise ValueError(f"{where} must be an object with text under {', '.join(_KEYS)}")
    *sentences, label = (_plain(pair[key]) for key in _KEYS)
    sentences = [_WORD.findall(sentence) for sentence in sentences]
    if label not in (*LABELS, "-"):
        raise ValueError(f"{where} has the label {label!r}, not one of {', '.join(LABELS)} and -")
    if max(map(len, sentences)) > MAX_WORDS:
        raise ValueError(f"{where} has a sentence of over {MAX_WORDS} words")
    return sentences, label


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", ftfy.fixes.uncurl_quotes(text)).strip().lower()
