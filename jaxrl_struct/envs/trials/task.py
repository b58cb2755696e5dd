"""The one environment behind every trial task."""

import copy
import dataclasses
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import spaces
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrl_struct.core import Choice, Environment, Noise, Params, Signals, Spec, Step, static
from jaxrl_struct.core.fields import fields_of, is_static
from jaxrl_struct.core.small import draw, largest, look_up, one_hot, pick, total
from jaxrl_struct.envs.trials.design import actions_domain, phases_domain
from jaxrl_struct.envs.trials.observation import Trial
from jaxrl_struct.envs.trials.table import NOT_OFFERED, Table, table_of


class TrialParams(Params):
    """What all trial tasks have.

    Attributes:
        observation: "trial" shows a `Trial`. "integer" shows context × stimuli + stimulus, for
            tabular agents that were not written for trials.
    """

    observation: str = static("trial", Choice("trial", "integer"))


class TrialState(struct.PyTreeNode):
    """The trial being shown, and the place in the design.

    Attributes:
        trial: Earlier trials of this phase.
        rounds: Rounds begun in this phase.
        shown: How often each row has come in this phase, this trial included.
    """

    version: Int[Array, ""]
    phase: Int[Array, ""]
    trial: Int[Array, ""]
    rounds: Int[Array, ""]
    shown: Int[Array, " rows"]
    row: Int[Array, ""]
    time: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class TrialTask(Environment):
    """An episode is one trial. Trials come in shuffled rounds that each meet the design's shares.

    A subclass writes `design`. After the last trial the design starts over.
    """

    uniforms_per_step = 2
    one_step_episodes = True

    def design(self, params: Any) -> dict[str, Any]:
        """Return the `actions` and `phases` that give this task as `Trials`."""
        raise NotImplementedError

    def table(self, params: Any) -> Table:
        """Return the design as arrays. It depends on the static fields alone."""
        names = [name for name, field in fields_of(params).items() if is_static(field)]
        return _table(self, type(params), *((name, getattr(params, name)) for name in names))

    def chances(self, params: Any) -> Float[Array, "stages rows actions"] | np.ndarray:
        """Return each action's chance of reward, which is negative where it is not on offer."""
        return self.table(params).chances

    @property
    def num_actions(self) -> int:
        """The default design's. `action_space(params)` follows the given one."""
        return self.table(self.default_params).spec.num_actions

    def action_space(self, params: Any) -> spaces.Discrete:  # type: ignore[override]
        return spaces.Discrete(self.table(params).spec.num_actions)

    def observation_space(self, params: Any) -> Any:  # type: ignore[override]
        spec = self.table(params).spec
        inputs = spec.num_contexts * spec.num_stimuli
        if params.observation == "integer":
            return spaces.Discrete(inputs)
        return spaces.Dict(
            {
                "context": spaces.Discrete(spec.num_contexts),
                "stimulus": spaces.Discrete(spec.num_stimuli),
                "set_size": spaces.Box(1, inputs, (), jnp.int32),
                "available": spaces.Box(0, 1, (spec.num_actions,), bool),  # type: ignore[arg-type]
            }
        )

    def spec(self, params: Any) -> Spec:
        return self.table(params).spec if params.observation == "trial" else super().spec(params)

    def labels(self, params: Any) -> dict[str, Any]:
        """Return the labels of the actions and, for each block, of the contexts and stimuli."""
        return copy.deepcopy(self.table(params).labels)

    def num_episodes(self, params: Any) -> int:
        return int(self.table(params).trials.sum())

    def check(self, params: Any) -> None:
        table = self.table(params)
        if params.observation == "integer" and (table.chances.min() < 0 or not all(table.feedback)):
            raise ValueError(
                f"{self.name} has trials without feedback or with only some actions on offer, "
                'which observation="integer" cannot show; use an agent written for trials'
            )

    def reset_env(self, key: PRNGKeyArray, params: Any) -> tuple[Any, TrialState]:
        table, (for_version, for_row) = self.table(params), jax.random.uniform(key, (2,))
        zero, shown = jnp.int32(0), jnp.zeros(table.count.shape[1], jnp.int32)
        version = jnp.minimum(jnp.int32(for_version * table.versions), table.versions - 1)
        state = _with_row(for_row, TrialState(version, zero, zero, zero, shown, zero, zero), table)
        return self.get_obs(state, params), state

    def next_episode(self, key: PRNGKeyArray, state: TrialState, params: Any) -> tuple[Any, Any]:
        return self.get_obs(state, params), state.replace(time=jnp.int32(0))

    def starts_block(self, state: TrialState, params: Any) -> Bool[Array, ""] | bool:
        new_block = self.table(params).new_block
        return (state.trial == 0) & _entry(new_block, state.phase) if new_block.any() else False

    def step_with(self, noise: Noise, state: TrialState, action: Any, params: Any) -> Step:
        """Pay, and draw the next trial. Without feedback the reward is 0."""
        table = self.table(params)
        feedback = True if table.feedback.all() else _entry(table.feedback, state.phase)
        paid = feedback & (noise[0] < pick(self._offer(state, params), action))
        over = state.trial + 1 == _entry(table.trials, state.phase)
        following = jnp.where(state.phase + 1 < len(table.trials), state.phase + 1, 0)
        state = state.replace(
            phase=jnp.where(over, following, state.phase),
            trial=jnp.where(over, 0, state.trial + 1),
            rounds=jnp.where(over, 0, state.rounds),
            shown=jnp.where(over, 0, state.shown),
            time=state.time + 1,
        )
        state = _with_row(noise[1], state, table)
        obs = self.get_obs(state, params)
        return obs, state, paid.astype(float), jnp.array(True), {"feedback": feedback}

    def get_obs(self, state: TrialState, params: Any = None, key: Any = None) -> Any:
        trial = self._trial(state, params)
        if params.observation == "trial":
            return trial
        return trial.context * self.table(params).spec.num_stimuli + trial.stimulus

    def assess(self, state: TrialState, params: Any, signals: Signals) -> Signals:
        table, offer = self.table(params), self._offer(state, params)
        return vars(self._trial(state, params)) | {
            "version": state.version,
            "phase": state.phase,
            "block": _entry(table.block, state.phase),
            "encounter": pick(state.shown, state.row),
            "best_action": jnp.argmax(offer).astype(jnp.int32),
            "correct": pick(offer, signals["action"]) == largest(offer),
        }

    def _trial(self, state: TrialState, params: Any) -> Trial:
        table = self.table(params)
        place = _stage(state, table), state.row
        offered = table.chances != NOT_OFFERED
        return Trial(
            _entry(table.context, *place),
            _entry(table.stimulus, *place),
            _entry(table.set_size, place[0]),
            _entry(offered, *place),
        )

    def _offer(self, state: TrialState, params: Any) -> Float[Array, " actions"]:
        return _entry(self.chances(params), _stage(state, self.table(params)), state.row)


class TrialsParams(TrialParams):
    """A design of your own. The default is a small reversal task.

    Attributes:
        actions: Their labels, or how many there are.
        phases: A dict of phases by name, or a list of such dicts of which each run draws one.
    """

    actions: Any = static(("left", "right"), actions_domain)
    phases: Any = static(
        phases_domain(
            "phases",
            {
                "learn": {"trials": 40, "rules": {"room": {"circle": "left", "square": "right"}}},
                "reverse": {"trials": 40, "rules": {"room": {"circle": "right", "square": "left"}}},
            },
        ),
        phases_domain,
    )


@dataclasses.dataclass(frozen=True)
class Trials(TrialTask):
    """A trial task of your own design: phases, each with a table of contexts by stimuli."""

    defaults = TrialsParams()

    def design(self, params: TrialsParams) -> dict[str, Any]:
        return {"actions": params.actions, "phases": params.phases}


@lru_cache(maxsize=256)
def _table(task: TrialTask, kind: type, *fields: tuple[str, Any]) -> Table:
    design = task.design(kind(**dict(fields)))
    actions = actions_domain("actions", design["actions"])
    return table_of(actions, phases_domain("phases", design["phases"]))


def _stage(state: TrialState, table: Table) -> Int[Array, ""]:
    return state.version * len(table.trials) + state.phase


def _with_row(uniform: Float[Array, ""], state: TrialState, table: Table) -> TrialState:
    """Draw among the rows that the round has yet to show, beginning a round if there are none."""
    count = _entry(table.count, _stage(state, table))
    rounds = state.rounds + (state.trial == state.rounds * total(count))
    row = draw(uniform, (rounds * count - state.shown).astype(float))
    return state.replace(rounds=rounds, shown=state.shown + one_hot(row, len(count)), row=row)


def _entry(array: Any, *index: Array) -> Array:
    """Return `array[index]`, with no look-up if the answer is always the same."""
    first = array[(0,) * len(index)]
    if isinstance(array, np.ndarray) and (array == first).all():
        return jnp.asarray(first)
    return look_up(jnp.asarray(array), index)
