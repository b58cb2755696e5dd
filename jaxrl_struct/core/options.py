"""Options as data."""

from typing import Any, Self

import jax
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float

from jaxrl_struct.core.domains import COUNT, Interval, float_dtype


class Options(struct.PyTreeNode):
    """A set of options on a tabular task. Write one with `single`, and combine sets with `+`.

    Attributes:
        initiation: Where each may start.
        policy: Each one's probabilities of the actions.
        termination: β, tested on arrival, so an option takes at least one step.
        pseudo_values: What an option with a subgoal of its own expects in a state; otherwise 0.
        pseudo_targets: Its pseudo-reward and discounted value on arriving there. A step's
            pseudo-reward prediction error is this at s′, minus `pseudo_values` at s.
    """

    initiation: Bool[Array, "states options"] | Any
    policy: Float[Array, "states options actions"] | Any
    termination: Float[Array, "states options"] | Any
    pseudo_values: Float[Array, "states options"] | Any
    pseudo_targets: Float[Array, "states options"] | Any

    @classmethod
    def single(
        cls, initiation: Any, policy: Any, termination: Any, num_actions: int | None = None
    ) -> Self:
        """Return one option, from arrays with an entry for each state.

        `policy` holds probabilities [state, action], or actions [state] out of `num_actions`.
        `initiation` and `termination` may also be one value for all states.
        """
        if np.ndim(policy) == 1:
            if num_actions is None:
                raise ValueError("a policy that lists actions needs num_actions")
            actions = Interval(
                0, int(COUNT("num_actions", num_actions)) - 1, integer=True, ranks=(1,)
            )
            policy = np.eye(num_actions)[actions("policy", policy)]
        policy = np.asarray(policy, float)
        if policy.ndim != 2:
            raise ValueError(
                "policy must hold an action, or a row of probabilities, for each state"
            )

        def by_state(name: str, values: Any) -> Any:
            if np.shape(values) not in ((), policy.shape[:1]):
                raise ValueError(f"{name} must have one entry for each of the {len(policy)} states")
            return np.broadcast_to(values, len(policy))[:, None]

        zeros, stops = by_state("", 0.0), by_state("termination", termination).astype(float)
        return cls(
            by_state("initiation", initiation), policy[:, None], stops, zeros, zeros
        ).checked()

    @classmethod
    def actions(cls, num_states: int, num_actions: int) -> Self:
        """Return the primitive actions, as options that stop after one step."""
        ones = np.ones((num_states, num_actions), np.float32)
        return cls(
            ones > 0,
            ones[..., None] * np.eye(num_actions, dtype=np.float32),
            ones,
            0 * ones,
            0 * ones,
        )

    @classmethod
    def joined(cls, *sets: Self) -> Self:
        """Return all the options of several sets, in order."""
        if not sets or not all(isinstance(each, Options) for each in sets):
            raise ValueError("only Options can be joined; for a list, write Options.joined(*sets)")
        if len(sizes := {each.policy.shape[::2] for each in sets}) != 1:
            raise ValueError(f"options to join must share (states, actions), not {sorted(sizes)}")
        return jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *sets)

    def __add__(self, other: Self) -> Self:
        return self.joined(self, other)

    def __radd__(self, other: Any) -> Self:
        return self if other == 0 else self.joined(other, self)  # for `sum`

    def __len__(self) -> int:
        return self.initiation.shape[1]

    def __getitem__(self, which: Any) -> Self:
        """Select options by number, slice, list or mask."""
        chosen = np.atleast_1d(np.arange(len(self))[which])
        return jax.tree.map(lambda part: part[:, chosen], self)

    def checked(self) -> Self:
        """Return the options as NumPy arrays, or raise a ValueError that names what is wrong."""
        own = jax.tree.map(np.asarray, self)
        shapes = {part.shape for part in jax.tree.leaves(own.replace(policy=None))}
        if own.policy.ndim != 3 or shapes != {own.policy.shape[:2]}:
            raise ValueError(
                "options need a policy [state, option, action] and the rest [state, option]"
            )
        policy, stops = own.policy, own.termination
        faults = {
            "initiation must be True or False": (own.initiation != 0) & (own.initiation != 1),
            "termination must be a probability": ~((stops >= 0) & (stops <= 1)),
            "policy must be probabilities that sum to 1": ~(
                (policy >= 0).all(2) & (np.abs(policy.sum(2) - 1) < 1e-5)
            ),
            "pseudo-values must be finite": ~np.isfinite(own.pseudo_values + own.pseudo_targets),
        }
        for fault, where in faults.items():
            for state, option in np.argwhere(where)[:1]:
                raise ValueError(f"option {option}, state {state}: {fault}")
        return own.replace(initiation=own.initiation.astype(bool))

    def require_fit(self, num_states: int | None, num_actions: int) -> None:
        """Raise a ValueError unless the options were made for a task of this size."""
        if (made := self.policy.shape[::2]) != (num_states, num_actions):
            raise ValueError(
                f"options are for {made[0]} states and {made[1]} actions, but the task has "
                f"{num_states} and {num_actions}; build them from this task"
            )

    def require_everywhere(self, exempt: Any = False) -> None:
        """Raise a ValueError if a state, other than an `exempt` one, has no option to start."""
        for state in np.flatnonzero(~np.any(self.initiation, axis=1) & ~np.asarray(exempt)):
            raise ValueError(
                f"no option is available in state {state}; widen an initiation set, or add the "
                "primitive actions with Options.actions"
            )


def options_domain(name: str, value: Any) -> Options:
    """The domain of a set of options."""
    if not isinstance(value, Options):
        raise ValueError(f"{name} must be Options, such as jrs.options builds, not {value!r}")
    return jax.tree.map(
        lambda x: x if x.dtype == bool else x.astype(float_dtype()), value.checked()
    )
