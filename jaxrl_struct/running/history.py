"""Choices and outcomes that have already happened, checked and ready to replay."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
import xarray as xr
from flax import struct
from jaxtyping import Array, Bool
from numpy.typing import NDArray

from jaxrl_struct.core import COUNT, Interval, Spec, Transition
from jaxrl_struct.core.domains import float_dtype
from jaxrl_struct.envs.trials import Trial, TrialSpec
from jaxrl_struct.running.arguments import checked_task, require_consistent

MISSED = -1
_OF_TRIALS = ("context", "stimulus", "set_size", "available", "block", "feedback")
_OF_STEPS = ("observation", "next_observation", "terminated", "episode_index")
_USUALLY = {"feedback": 1, "new_block": 0}


class History(struct.PyTreeNode):
    """Steps along one axis, after any axes of people or runs. Make one with `of_trials` or `of`.

    Attributes:
        skipped: Steps that are neither scored nor learned from: missed trials, and padding.
        begins_block: Where `begin_block` comes first, or None if nowhere.
        begins_episode: Where `begin_episode` comes first, or None if everywhere.
        time_passes: Whether the agent's `idle` runs on a skipped step.
    """

    spec: Spec
    steps: Transition
    skipped: Bool[Array, "... steps"] | Any
    begins_block: Bool[Array, "... steps"] | Any = None
    begins_episode: Bool[Array, "... steps"] | Any = None
    time_passes: bool = struct.field(pytree_node=False, default=False)

    @classmethod
    def of_trials(
        cls,
        choice: Any,
        reward: Any,
        *,
        num_actions: int,
        context: Any = None,
        stimulus: Any = None,
        features: Any = None,
        block: Any = None,
        set_size: Any = None,
        available: Any = None,
        spec: TrialSpec | None = None,
    ) -> History:
        """Read arrays [..., trial] of indices that start at 0.

        Args:
            choice: −1 or NaN marks a missed trial, whose other entries are ignored.
            reward: NaN marks a trial without feedback.
            features: In place of `stimulus`, a list with an array for each of its features.
            block: Learning restarts wherever this changes.
            set_size: By default, the number of different inputs in the block.
            available: A mask [..., trial, action] of the actions on offer.
            spec: The sizes of the agent's tables; by default, as large as the indices need.
        """
        num_actions = int(COUNT("num_actions", num_actions))
        choice, skipped = _choices("choice", choice, num_actions)

        def indices(name: str, values: Any, low: int = 0, size: int = 2**31) -> NDArray[Any]:
            values = _shaped(name, low if values is None else values, skipped)
            domain = Interval(low, size - 1, integer=True)
            return _within(name, np.where(skipped, low, values), domain)

        if features is not None and (
            stimulus is not None or not isinstance(features, list | tuple)
        ):
            raise ValueError("features must be a list of arrays, given in place of stimulus")
        features = [indices("stimulus", feature) for feature in features or [stimulus]]
        if spec is None:
            contexts, *sizes = (int(x.max()) + 1 for x in (indices("context", context), *features))
            spec = TrialSpec.sized(num_actions, contexts, tuple(sizes))
        if spec.num_actions != num_actions or len(features) not in (1, len(spec.stimulus_sizes)):
            raise ValueError("spec differs from these trials in its actions or stimulus features")
        sizes = spec.stimulus_sizes if len(features) > 1 else (spec.num_stimuli,)
        features = [indices("stimulus", x, size=n) for x, n in zip(features, sizes, strict=True)]
        stimulus = np.asarray(np.ravel_multi_index(features, sizes), np.int32)
        context = indices("context", context, size=spec.num_contexts)

        begins = _changes("block", 0 if block is None else block, skipped)
        if set_size is None:
            set_size = _distinct_by_block(context * spec.num_stimuli + stimulus, begins, skipped)
        available = _offers(1 if available is None else available, choice, skipped, num_actions)
        obs = Trial(context, stimulus, indices("set_size", set_size, 1), available)  # type: ignore[arg-type]
        reward, feedback = _outcomes(reward, skipped)
        steps = Transition(obs, choice, reward, obs, True, False, {}, feedback)  # type: ignore[arg-type]
        return cls(spec, steps, skipped, begins if begins.any() else None)

    @staticmethod
    def signals(env: Any, params: Any = None) -> tuple[str, ...]:
        """Return what to `record` in a task so that `of` can read the runs."""
        env, params = checked_task(env, params)
        is_trials = isinstance(env.spec(params), TrialSpec)
        return "action", "step_reward", *(_OF_TRIALS if is_trials else (*_OF_STEPS, *_USUALLY))

    @classmethod
    def of(cls, runs: Mapping[Any, Any], env: Any, params: Any = None) -> History:
        """Read a task's `signals` from the results of `sweep` or `simulate`, or from your dict."""
        names = cls.signals(env, params)
        if isinstance(runs, xr.Dataset) and "time" in runs.dims:
            runs = runs.transpose(
                *runs.get("action", runs["time"]).transpose(..., "time").dims, ...
            )
        else:
            runs = _USUALLY | dict(runs)
        if missing := [name for name in names if name not in runs]:
            raise ValueError(
                f"runs lacks {', '.join(missing)}; pass record=jrs.History.signals(env, params)"
            )
        env, params = checked_task(env, params)
        require_consistent(None, env, params)
        given, spec = {name: _numbers(name, runs[name]) for name in names}, env.spec(params)
        action = given.pop("action")
        reward = np.where(given.pop("feedback"), given.pop("step_reward"), np.nan)
        if isinstance(spec, TrialSpec):
            given["available"] = given["available"][..., : spec.num_actions]  # a grid may pad it
            return cls.of_trials(action, reward, num_actions=spec.num_actions, spec=spec, **given)
        if spec.continuous_actions:
            raise ValueError(f"{env.name} has continuous actions; replay scores discrete ones")

        action, skipped = _choices("action", action, spec.num_actions)
        space = env.observation_space(params)
        obs, next_obs = (_observations(name, given[name], skipped, space) for name in _OF_STEPS[:2])
        begins = _changes("episode_index", given["episode_index"], skipped)
        terminated = _shaped("terminated", given["terminated"], skipped) == 1
        begins[..., 0], places = True, np.arange(begins.shape[-1])
        taken = 1 + places - np.maximum.accumulate(places * begins, axis=-1)
        truncated = taken >= np.asarray(getattr(params, "max_steps_in_episode", np.inf))
        reward, feedback = _outcomes(reward, skipped)
        steps = Transition(obs, action, reward, next_obs, terminated, truncated, {}, feedback)  # type: ignore[arg-type]
        new_block = (_shaped("new_block", given["new_block"], skipped) == 1) & (places > 0)
        return cls(spec, steps, skipped, new_block if new_block.any() else None, begins)


def _numbers(name: str, values: Any) -> NDArray[Any]:
    try:
        return np.asarray(values, float)
    except TypeError, ValueError:
        raise ValueError(f"{name} must be an array of numbers, with rows of equal length") from None


def _shaped(name: str, values: Any, like: NDArray[Any], *entry: int) -> NDArray[Any]:
    """Return values for every step. Those for one person, or one value, serve for all."""
    values, shape = _numbers(name, values), (*like.shape, *entry)
    if values.shape != shape[len(shape) - values.ndim :]:
        raise ValueError(f"{name} has shape {values.shape}, but the choices need {shape}")
    return np.broadcast_to(values, shape)


def _within(name: str, values: NDArray[Any], domain: Interval) -> NDArray[Any]:
    for place in np.argwhere(~domain.holds(values))[:1].tolist():
        raise ValueError(f"{name}{place} must be {domain}, not {values[tuple(place)]:.10g}")
    return values.astype(np.int32 if domain.integer else float_dtype())


def _choices(name: str, given: Any, num_actions: int) -> tuple[NDArray[Any], NDArray[Any]]:
    choice = _numbers(name, given)
    if choice.ndim == 0 or choice.size == 0:
        raise ValueError(f"{name} must list at least one step")
    if choice.shape[-1] == 1 < choice.size:
        raise ValueError(f"{name} has shape {choice.shape}, but steps must lie along the last axis")
    skipped = np.isnan(choice) | (choice == MISSED)
    domain = Interval(0, num_actions - 1, integer=True)
    return _within(name, np.where(skipped, 0, choice), domain), skipped


def _outcomes(given: Any, skipped: NDArray[Any]) -> tuple[NDArray[Any], Any]:
    reward = np.where(skipped, 0, _shaped("reward", given, skipped))
    feedback = ~np.isnan(reward)
    largest = float(np.finfo(float_dtype()).max)
    reward = _within("reward", np.where(feedback, reward, 0), Interval(-largest, largest))
    return reward, feedback


def _offers(given: Any, choice: NDArray[Any], skipped: NDArray[Any], actions: int) -> NDArray[Any]:
    given = np.where(skipped[..., None], 1, _shaped("available", given, skipped, actions))
    available = _within("available", given, Interval(0, 1, integer=True)) == 1
    offered = np.take_along_axis(available, choice[..., None], -1)[..., 0]
    for place in np.argwhere(~offered)[:1].tolist():
        raise ValueError(f"choice{place} is {choice[tuple(place)]}, which was not available")
    return available


def _changes(name: str, given: Any, skipped: NDArray[Any]) -> NDArray[Any]:
    """Return the kept steps whose label differs from that of any step since the last kept one."""
    labels = _shaped(name, given, skipped)
    _within(name, np.where(skipped, 0, labels), Interval())
    steps = np.arange(skipped.shape[-1])

    def carried(values: NDArray[Any], known: NDArray[Any]) -> NDArray[Any]:
        latest = np.maximum.accumulate(np.where(known, steps, 0), axis=-1)
        return np.take_along_axis(values, latest, -1)

    labels = carried(labels, ~np.isnan(labels))
    stretch = np.cumsum(np.abs(np.diff(labels, prepend=labels[..., :1])) > 0, axis=-1)
    return np.diff(carried(stretch, ~skipped), prepend=0) > 0


def _distinct_by_block(
    inputs: NDArray[Any], begins: NDArray[Any], skipped: NDArray[Any]
) -> NDArray[Any]:
    blocks = np.cumsum(begins | (np.arange(begins.shape[-1]) == 0)).reshape(begins.shape)
    width = int(inputs.max()) + 1
    pairs = np.unique((blocks * width + inputs)[~skipped])
    return np.bincount(pairs // width, minlength=blocks.max() + 1)[blocks]


def _observations(name: str, given: NDArray[Any], skipped: NDArray[Any], space: Any) -> Any:
    blank = np.asarray(space.sample(jax.random.key(0)))
    ignored = np.expand_dims(skipped, tuple(range(-blank.ndim, 0)))
    obs = np.where(ignored, blank, _shaped(name, given, skipped, *blank.shape))
    obs = _within(name, obs, Interval(integer=np.dtype(space.dtype).kind != "f"))
    inside = np.asarray(jax.vmap(space.contains)(obs.reshape(-1, *blank.shape)))
    for place in np.argwhere(~inside.reshape(skipped.shape))[:1].tolist():
        raise ValueError(f"{name}{place} is {obs[tuple(place)].tolist()}, outside the task's space")
    return obs
