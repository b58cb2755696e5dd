"""Finding schemas in recorded steps, on the host.

A set of windows is a Python integer with a bit for each, so a conjunction costs one `&` a literal.
"""

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import accumulate
from operator import and_, or_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.agents.objects.schemas import OFFSETS, RADIUS, Schemas
from jaxrl_struct.core import Interval

_TRIES, _MOST_SCHEMAS, _ROUNDED_TO = 12, 2048, 32
_MOST_ATTRIBUTES, _MOST_CELLS = 32, 200_000_000


def learn_schemas(
    frames: Any, actions: Any, next_frames: Any, rewards: Any, *, num_actions: int, seed: int = 0
) -> Schemas:
    """Return schemas that predict every one of these steps without error.

    Frames are Boolean [steps, rows, columns, attributes], and rewards −1, 0 or 1. Each change must
    follow from the action and the 5 × 5 cells around it, so leave out random events such as serves.

    A schema starts as all that is true of one unexplained change. Its literals are then dropped
    while it makes no false prediction, first those that most other unexplained changes lack.
    """
    frames, next_frames = np.asarray(frames), np.asarray(next_frames)
    actions = Interval(0, num_actions - 1, integer=True, ranks=(1,))("actions", actions)
    rewards = Interval(-1, 1, integer=True, ranks=(1,))("rewards", rewards)
    _require_steps(frames, next_frames, actions, rewards)
    windows = _Windows(frames, actions, next_frames, num_actions)
    search, count = _Search(windows, seed), frames.shape[3]
    common_first = np.argsort(-frames.mean((0, 1, 2))).tolist()
    found: list[tuple[int, list[int]]] = []
    for target, (name, demands, false) in enumerate(windows.targets(rewards)):
        if demands.windows & false:
            raise ValueError(
                f"the same action and 5 × 5 cells are followed sometimes by {name} and sometimes "
                "not; leave out steps with random events, such as serves"
            )
        # A ball bounces off whatever is solid, but only a brick is known to break and to pay.
        liked = common_first if target < count else common_first[::-1]
        found += [(target, schema) for schema in search.cover(demands, false, liked)]
    # Round sizes let the planner compile once for most models.
    longest = max((len(schema) for _, schema in found), default=0) // 4 * 4 + 4
    shape = (len(found) // _ROUNDED_TO + 1) * _ROUNDED_TO, longest
    literals, targets = (
        np.full(shape, len(windows.literals), np.int32),
        np.full(shape[0], -1, np.int32),
    )
    for row, (target, schema) in enumerate(found):
        targets[row], literals[row, : len(schema)] = target, schema
    return Schemas(literals, targets, count, int(num_actions))


def _require_steps(frames: NDArray[Any], next_frames: NDArray[Any], *by_step: NDArray[Any]) -> None:
    if frames.ndim != 4 or not frames.size or frames.shape != next_frames.shape:
        raise ValueError(
            "frames and next_frames must both be [steps, rows, columns, attributes], "
            f"not {frames.shape} and {next_frames.shape}"
        )
    if any(len(x) != len(frames) for x in by_step):
        raise ValueError(f"actions and rewards need an entry for each of the {len(frames)} frames")
    if frames.shape[3] > _MOST_ATTRIBUTES or frames[..., 0].size > _MOST_CELLS:
        raise ValueError(
            f"frames may have {_MOST_ATTRIBUTES} attributes and {_MOST_CELLS:,} cells in all"
        )
    if any(x.dtype != bool and ((x != 0) & (x != 1)).any() for x in (frames, next_frames)):
        raise ValueError("frames must hold only True and False, or 1 and 0")


def _as_set(mask: NDArray[Any]) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


class _Each(NamedTuple):
    """A demand that some schema fire in each of these windows."""

    windows: int

    def count(self) -> int:  # type: ignore[override]
        return self.windows.bit_count()

    def left_by(self, fires: int) -> _Each:
        return _Each(self.windows & ~fires)


class _OneOfEach(NamedTuple):
    """A demand that some schema fire somewhere in each of these sets of windows."""

    sets: list[int]

    @property
    def windows(self) -> int:
        return reduce(or_, self.sets, 0)

    def count(self) -> int:  # type: ignore[override]
        return len(self.sets)

    def left_by(self, fires: int) -> _OneOfEach:
        return _OneOfEach([x for x in self.sets if not x & fires])


type _Demands = _Each | _OneOfEach


class _Windows:
    """The distinct neighbourhoods, each with an action, and the set where each literal is true."""

    def __init__(self, frames: Any, actions: Any, next_frames: Any, num_actions: int) -> None:
        _, rows, columns, self.attributes = frames.shape
        bits = np.uint32(1) << np.arange(self.attributes, dtype=np.uint32)
        self.now, self.later = (x.astype(bool, copy=False) @ bits for x in (frames, next_frames))
        padded = np.pad(self.now, ((0, 0), (RADIUS, RADIUS), (RADIUS, RADIUS)))
        near = [padded[:, RADIUS + y :, RADIUS + x :][:, :rows, :columns] for y, x in OFFSETS]
        digest = np.zeros(self.now.shape, np.uint64) + actions[:, None, None].astype(np.uint64)
        for (
            codes
        ) in near:  # in 64 well-mixed bits, a collision among 10⁸ windows is a 1-in-4000 event
            digest *= np.uint64(0x9E3779B97F4A7C15)
            digest ^= digest >> np.uint64(29)
            digest += codes
        _, first, self.numbers = np.unique(digest, return_index=True, return_inverse=True)
        where, self.count = np.unravel_index(first, digest.shape), len(first)
        self.all = (1 << self.count) - 1
        true = [_as_set(x & bit > 0) for x in (codes[where] for codes in near) for bit in bits]
        taken = [_as_set(actions[where[0]] == action) for action in range(num_actions)]
        self.literals = [*true, *(self.all ^ x for x in true), *taken]

    def among(self, cells: Any) -> int:
        """Return the windows of some cells, or of all cells of some frames."""
        mask = np.zeros(self.count, bool)
        mask[self.numbers[cells]] = True
        return _as_set(mask)

    def targets(self, rewards: NDArray[Any]) -> Iterator[tuple[str, _Demands, int]]:
        """Yield each target's name, where it must be predicted, and where it must not."""
        for verb in ("appearing", "vanishing"):
            for attribute in range(self.attributes):
                now, later = (x >> attribute & 1 > 0 for x in (self.now, self.later))
                cells = (
                    (~now & later, ~later) if verb == "appearing" else (now & ~later, now & later)
                )
                yield (
                    f"attribute {attribute} {verb}",
                    _Each(self.among(cells[0])),
                    self.among(cells[1]),
                )
        for reward in (1, -1):
            # A reward has no place, so any of a frame's cells that always bring it may explain it.
            paid, sure = rewards == reward, np.ones(self.count, bool)
            sure[self.numbers[~paid]] = False
            numbers, changed = self.numbers[paid], self.now[paid] != self.later[paid]
            merits = sure[numbers] * (1 + changed)
            sets = {
                frozenset(x[merit == merit.max()].tolist())
                for x, merit in zip(numbers, merits, strict=True)
            }
            demands = _OneOfEach([sum(1 << number for number in x) for x in sets])
            yield f"a reward of {reward}", demands, self.among(~paid)


class _Search:
    """Greedy covering."""

    def __init__(self, windows: _Windows, seed: int) -> None:
        self.sets, self.all, self.random = (
            windows.literals,
            windows.all,
            np.random.default_rng(seed),
        )
        self.on_cells = 2 * len(OFFSETS) * windows.attributes
        distances = np.repeat(np.square(OFFSETS).sum(1), windows.attributes)
        # Near and present things make better causes than far and absent ones.
        self.costs = np.zeros(len(self.sets))
        self.costs[: self.on_cells] = np.r_[distances, distances + 0.5]

    def cover(self, demands: _Demands, false: int, liked: list[int]) -> list[list[int]]:
        """Return schemas that between them meet the demands, and never fire in `false`."""
        schemas, left = [], demands
        while open_cases := left.windows:
            if len(schemas) == _MOST_SCHEMAS:
                raise ValueError(f"one change needs over {_MOST_SCHEMAS} schemas; is it random?")
            having = np.array([(open_cases & x).bit_count() for x in self.sets])
            lacking = 1 - having / open_cases.bit_count()
            tries = [self._grown(open_cases, false, lacking, turn) for turn in range(_TRIES)]
            schemas.append(min(tries, key=lambda x: self._demerit(x, left)))
            left = left.left_by(self._fires(schemas[-1]))
        for schema in schemas[::-1]:
            others = reduce(or_, (self._fires(x) for x in schemas if x is not schema), 0)
            if not demands.left_by(others).count():
                schemas.remove(schema)
        return [self._reworded(schema, demands.windows, false, liked) for schema in schemas]

    def _fires(self, schema: Iterable[int]) -> int:
        return reduce(and_, (self.sets[x] for x in schema), self.all)

    def _demerit(self, schema: list[int], left: _Demands) -> tuple[int, int, float]:
        return left.left_by(self._fires(schema)).count(), len(schema), self.costs[schema].sum()

    def _grown(self, left: int, false: int, lacking: NDArray[Any], turn: int) -> list[int]:
        """Drop literals in one order. Later turns lean more on their cost, and on chance."""
        later = left >> (skipped := int(self.random.integers(left.bit_length())))
        case = (later & -later) << skipped
        chance = self.random.random(len(lacking))
        keys = lacking + (1e-6 + turn % 4 / 8) * (self.costs + turn // 4 * chance)
        order = [x for x in np.argsort(-keys).tolist() if self.sets[x] & case]
        rests = list(accumulate((self.sets[x] for x in order[::-1]), and_, initial=false))
        kept, fires = [], self.all
        for literal, rest in zip(order, rests[-2::-1], strict=True):
            if fires & rest:
                kept.append(literal)
                fires &= self.sets[literal]
        return kept

    def _reworded(self, schema: list[int], cases: int, false: int, liked: list[int]) -> list[int]:
        """Where the data cannot tell two attributes apart, speak of the earlier one in `liked`."""
        explained = self._fires(schema) & cases
        for place in [*range(len(schema))] * 2:  # one change may allow another
            literal, others = schema[place], self._fires(schema[:place] + schema[place + 1 :])
            for attribute in liked if literal < self.on_cells else ():
                rival = literal - literal % len(liked) + attribute
                if not (fires := others & self.sets[rival]) & false and not explained & ~fires:
                    schema[place] = rival
                    break
        return schema
