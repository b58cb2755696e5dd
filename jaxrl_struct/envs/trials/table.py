"""A design as the arrays that a compiled task reads."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.envs.trials.design import Design, Label, Phase, Row
from jaxrl_struct.envs.trials.observation import TrialSpec

NOT_OFFERED = -1.0
MAX_CHANCES = 10_000_000


@dataclasses.dataclass(frozen=True)
class Table:
    """Arrays by phase, or by stage and row. Stage v × phases + p is phase p of version v."""

    spec: TrialSpec
    labels: dict[str, Any]
    trials: NDArray[np.int32]
    feedback: NDArray[np.bool_]
    new_block: NDArray[np.bool_]
    block: NDArray[np.int32]
    set_size: NDArray[np.int32]
    count: NDArray[np.int32]
    context: NDArray[np.int32]
    stimulus: NDArray[np.int32]
    chances: NDArray[Any]

    @property
    def versions(self) -> int:
        """The number of versions."""
        return len(self.count) // len(self.trials)


@lru_cache(maxsize=64)
def table_of(actions: tuple[Label, ...], design: Design) -> Table:
    """Lay a design out. Labels are numbered in sorted order, afresh in every block."""
    outline = design.versions[0]
    phases = [phase for version in design.versions for phase in version]
    block = list(accumulate((phase.new_block for phase in outline[1:]), initial=0))
    features = [_features(row.stimulus) for phase in phases for row in phase.rows]
    if len(set(map(len, features))) > 1:
        raise ValueError("every stimulus must have the same number of features")

    shape = len(phases), max(len(phase.rows) for phase in phases)
    if np.prod(shape) * len(actions) > MAX_CHANCES:
        raise ValueError(f"phases × cells × actions comes to over {MAX_CHANCES:,}")
    count, codes = np.zeros(shape, np.int32), np.zeros((1 + len(features[0]), *shape), np.int32)
    chances = np.zeros((*shape, len(actions)))
    labels = []
    for _, same_block in groupby(range(len(outline)), block.__getitem__):
        stages = [v * len(outline) + p for p in same_block for v in range(len(design.versions))]
        inputs = [(row.context, *_features(row.stimulus)) for *_, row in _rows(phases, stages)]
        labels.append([sorted(set(each), key=_natural) for each in zip(*inputs, strict=True)])
        numbers = [{label: code for code, label in enumerate(each)} for each in labels[-1]]
        for (stage, slot, row), shown in zip(_rows(phases, stages), inputs, strict=True):
            codes[:, stage, slot] = [known[x] for known, x in zip(numbers, shown, strict=True)]
            count[stage, slot] = row.count
            chances[stage, slot] = _chances(actions, phases[stage], row)

    contexts, *sizes = (codes.max((1, 2)) + 1).tolist()
    return Table(
        TrialSpec.sized(len(actions), contexts, tuple(sizes)),
        labels={
            "action": list(actions),
            "context": [contexts for contexts, *_ in labels],
            "stimulus": [features if len(features) > 1 else features[0] for _, *features in labels],
        },
        trials=np.array([phase.trials for phase in outline], np.int32),
        feedback=np.array([phase.feedback for phase in outline]),
        new_block=np.array([phase.new_block for phase in outline]),
        block=np.array(block, np.int32),
        set_size=np.array(
            [len({(row.context, row.stimulus) for row in phase.rows}) for phase in phases], np.int32
        ),
        count=count,
        context=codes[0],
        stimulus=np.asarray(np.ravel_multi_index(tuple(codes[1:]), sizes), np.int32),
        chances=chances,
    )


def _rows(phases: Sequence[Phase], stages: Iterable[int]) -> Iterator[tuple[int, int, Row]]:
    return ((stage, *entry) for stage in stages for entry in enumerate(phases[stage].rows))


def _natural(label: Label) -> tuple[Any, ...]:
    """Sort numbers first, and C2 before C10."""
    if isinstance(label, int | float):
        return 0, label
    return 1, re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(label)), str(label)


def _features(stimulus: Label) -> tuple[Label, ...]:
    return stimulus if isinstance(stimulus, tuple) else (stimulus,)


def _chances(actions: tuple[Label, ...], phase: Phase, row: Row) -> NDArray[Any]:
    chances = np.full(len(actions), NOT_OFFERED if row.offer else 0.0)
    for action, chance in row.offer or [(row.correct, 1.0)]:
        if action not in actions:
            raise ValueError(
                f"the cell ({row.context!r}, {row.stimulus!r}) of phase {phase.name!r} has the "
                f"unknown action {action!r}; actions lists {', '.join(map(repr, actions))}"
            )
        chances[actions.index(action)] = chance
    return chances
