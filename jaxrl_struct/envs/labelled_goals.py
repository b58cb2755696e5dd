"""The tasks that Franklin & Frank (2020) set to people."""

import dataclasses
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from jaxrl_struct import ops
from jaxrl_struct.core import COUNT, Choice, Interval, Params, optional, param, static
from jaxrl_struct.envs import grid_geometry as geometry
from jaxrl_struct.envs.context_order import BlockOrder
from jaxrl_struct.envs.goal_grid import MAX_CONTEXTS
from jaxrl_struct.envs.visible_goals import Contexts, TrialState, VisibleGoals

LABELS = "ABCD"
KEYS = {"X": (4, 4, 4, 4, 0, 2, 3, 1), "Y": (0, 2, 3, 1, 4, 4, 4, 4)}
START_DISTANCE = 3
_START_ATTEMPTS = 101
_SHUFFLES = np.array(list(itertools.permutations(range(len(LABELS)))), np.int32)


@dataclasses.dataclass(frozen=True)
class Design(Contexts):
    """Contexts, their trials in each block, and each block's chance of repeating a context."""

    trials: Any
    repeat: Any


def _published(training: str, blocks: list[Any], test: str, trials: Any, repeat: Any) -> Design:
    """Read contexts such as "AX", goal A with mapping X. The test contexts have the last block."""
    contexts = f"{training} {test}".split()
    goals = np.array([LABELS.index(goal) for goal, _ in contexts], np.int32)
    rows = [[*block, *[0] * len(trials)] for block in blocks] + [[*[0] * len(blocks[0]), *trials]]
    mappings = np.array([KEYS[mapping] for _, mapping in contexts], np.int32)
    return Design(goals, mappings, int(goals.max()) + 1, np.array(rows, np.int32), np.array(repeat))


DESIGNS = {
    **{
        (1, group): _published("AX AX BY", [(4, 4, 8)] * 2, test, (4, 4, 8), (0.2, 0.08, 0))
        for group, test in (("repeat", "AX AX BY"), ("switch", "AY AY BX"))
    },
    (2, "repeat"): _published(
        "AX AY AY BX BY CX DY",
        [(6, 3, 3, 6, 6, 12, 12)] * 2 + [(8, 4, 4, 8, 8, 16, 16)],
        "AX BX CY DY",
        (6, 6, 6, 6),
        (0.25, 0.2, 0.08, 0.08),
    ),
    (3, "repeat"): _published(
        "AX AX AY BX CY", [(5, 5, 10, 20, 20)] * 2, "AY BX CX CY", (10, 10, 5, 5), (0.25, 0.08, 0)
    ),
}
"""By experiment and group. Only the first experiment has a second group."""


class LabelledGoalsParams(Params):
    """A published experiment, or a design of your own if `goals` is given.

    Attributes:
        experiment: 1 (joint structure), 2 (independent) or 3 (ambiguous).
        group: In experiment 1, whether the test contexts "repeat" or "switch" the trained pairs.
        goals: The label that pays in each context: 0 for A, up to 3 for D.
        mappings: For each context, each key's movement: 0 up, 1 down, 2 left, 3 right, 4 wait.
        trials: For each block, each context's trials. One row, or one count, makes one block.
        repeat: The chance of keeping a context for the next trial, for all blocks or for each.
        num_goals: How many goals are shown; by default, the labels up to the highest that pays.
        side: Of the grid.
    """

    experiment: int = static(1, Interval(1, 3, integer=True))
    group: str = static("repeat", Choice("repeat", "switch"))
    goals: Any = static(None, optional(Interval(0, len(LABELS) - 1, integer=True, ranks=(1,))))
    mappings: Any = param(None, optional(geometry.mappings_domain))
    trials: Any = param(None, optional(Interval(0, 10**6, integer=True, ranks=(0, 1, 2))))
    repeat: Any = param(None, optional(Interval(0, 1, ranks=(0, 1))))
    num_goals: int | None = static(None, optional(Interval(2, len(LABELS), integer=True)))
    side: int = static(6, Interval(6, geometry.MAX_SIDE, integer=True))
    max_steps_in_episode: int = param(2000, COUNT)


@dataclasses.dataclass(frozen=True)
class LabelledGoals(VisibleGoals):
    """Choose among labelled goals that move on every trial; the context decides which one pays.

    An episode is one trial. It draws a cell in each quadrant, deals the goals out among them, and
    starts at least three moves from all four.
    """

    defaults = LabelledGoalsParams()

    def contexts(self, params: LabelledGoalsParams) -> Design:
        """Return the design, with the experiment's values for the fields that are not given."""
        if params.goals is None:
            design = DESIGNS[params.experiment, params.group]
        else:
            goals = np.array(params.goals, np.int32)
            design = Design(goals, None, max(int(goals.max(initial=0)) + 1, 2), None, np.zeros(()))
        fields = ("mappings", "trials", "repeat", "num_goals")
        given = {name: getattr(params, name) for name in fields}
        return dataclasses.replace(design, **{k: v for k, v in given.items() if v is not None})

    def num_episodes(self, params: LabelledGoalsParams) -> int:
        return int(_blocks(self.contexts(params), np)[0].sum())

    def check(self, params: LabelledGoalsParams) -> None:
        if params.goals is not None and (params.experiment, params.group) != (1, "repeat"):
            raise ValueError("goals makes a design of your own; leave out experiment and group")
        if (params.experiment, params.group) not in DESIGNS:
            raise ValueError(f"only experiment 1 has a switch group, not {params.experiment}")
        design = self.contexts(params)
        contexts = len(design.goals)
        if not 1 <= contexts <= MAX_CONTEXTS:
            raise ValueError(f"goals must list 1 to {MAX_CONTEXTS} contexts, not {contexts}")
        for name, axis in (("mappings", 0), ("trials", -1)):
            if (entries := getattr(design, name)) is None:
                raise ValueError(f"a design with its own goals also needs {name}")
            if entries.ndim and entries.shape[axis] != contexts:
                raise ValueError(
                    f"the design has {contexts} contexts but {name} is for {entries.shape[axis]}; "
                    "give goals, mappings and each block of trials one entry for every context"
                )
        if design.goals.max() >= design.num_goals:
            raise ValueError(
                f"goal {design.goals.max()} pays, but num_goals shows only {design.num_goals}"
            )
        blocks = len(np.atleast_2d(design.trials))
        if design.repeat.ndim and len(design.repeat) != blocks:
            raise ValueError(
                f"trials has {blocks} blocks but repeat has {len(design.repeat)} chances; "
                "in place of any experiment's own, give repeat one number or one for every block"
            )
        if not blocks or not _blocks(design, np)[0].any(1).all():
            raise ValueError("trials must give every block at least 1 trial")

    def reset_env(self, key: PRNGKeyArray, params: LabelledGoalsParams) -> tuple[Array, TrialState]:
        order = BlockOrder.before_start(len(self.contexts(params).goals))
        return self._start_trial(key, order, params)

    def next_episode(
        self, key: PRNGKeyArray, state: TrialState, params: LabelledGoalsParams
    ) -> tuple[Array, TrialState]:
        return self._start_trial(key, state.order, params)

    def _start_trial(
        self, key: PRNGKeyArray, order: BlockOrder, params: LabelledGoalsParams
    ) -> tuple[Array, TrialState]:
        design, (order_key, layout_key) = self.contexts(params), jax.random.split(key)
        uniforms = jax.random.uniform(order_key, (3,))
        order = order.advance(uniforms[:2], *_blocks(design, jnp))
        cells, start = _draw_layout(layout_key, params.side)
        shuffle = jnp.asarray(_SHUFFLES)[(uniforms[2] * len(_SHUFFLES)).astype(jnp.int32)]
        state = TrialState.at_start(order.context, cells[shuffle[: design.num_goals]], start, order)
        return self.get_obs(state), state


def _blocks(design: Design, xp: Any) -> tuple[Any, Any]:
    """Return the trials by block and context, and the chance of repeating by block."""
    trials = xp.atleast_2d(design.trials)
    return (
        xp.broadcast_to(trials, (len(trials), len(design.goals))),
        xp.broadcast_to(design.repeat, len(trials)),
    )


def _draw_layout(key: PRNGKeyArray, side: int) -> tuple[Int[Array, "4"], Int[Array, ""]]:
    """Return a cell in each quadrant, and a start that is far from them all.

    The authors try 101 uniform starts before they redraw the cells. Here one draw decides whether
    any of those would have served.
    """
    upper = np.array([(0, 0), (0, 1), (1, 0), (1, 1)], bool)
    corners, spans = np.where(upper, side // 2, 0), np.where(upper, side - side // 2, side // 2)
    xs, ys = np.divmod(np.arange(side**2, dtype=np.int32), side)

    def attempt(loop: tuple[Any, ...]) -> tuple[Any, ...]:
        uniforms = jax.random.uniform(jax.random.fold_in(key, loop[0]), (10,))
        places = (corners + jnp.floor(uniforms[:8].reshape(4, 2) * spans)).astype(jnp.int32)
        distances = jnp.abs(places[:, :1] - xs) + jnp.abs(places[:, 1:] - ys)
        is_far = (distances >= START_DISTANCE).all(0).astype(float)
        failed = uniforms[8] < (1 - is_far.mean()) ** _START_ATTEMPTS
        cells = geometry.index_of(places, (side, side))
        return loop[0] + 1, failed, cells, ops.draw(uniforms[9], is_far)

    blank = jnp.int32(0), jnp.array(True), jnp.zeros(4, jnp.int32), jnp.int32(0)
    return jax.lax.while_loop(lambda loop: loop[1], attempt, blank)[2:]
