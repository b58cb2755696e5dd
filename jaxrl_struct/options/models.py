"""The multi-step models of options (Sutton, Precup & Singh 1999)."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csc_array, csr_array, eye_array
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import splu

from jaxrl_struct.core import Interval, Options
from jaxrl_struct.options.iteration import checked_discount
from jaxrl_struct.options.sources import Floats, as_model, transition_matrix


class OptionModels:
    """Each option's discounted reward Rₒ and discounted outcomes Pₒ, from each state.

    With P the transitions under an option's policy, and n = 0 at terminal states and 1 elsewhere:

        M = (I − γ P diag(n (1 − β)))⁻¹;   Rₒ = M r;   Pₒ = γ M P diag(n β)

    M and Pₒ can be dense, so neither is formed. Only the (state, option) pairs in which an option
    can be running are kept, with one sparse factorisation of M⁻¹ over them.

    Attributes:
        states, choices: The state and the option of each pair.
        step_rewards, ends: r, and γ times the chance of a terminal state, for each pair.
        goes_on, stops: γ P, where the option goes on [pair, pair] and stops [pair, state].
    """

    def __init__(self, source: Any, options: Options, discount: float = 0.9) -> None:
        if not isinstance(options, Options):
            raise ValueError(
                f"options must be Options, such as jrs.options builds, not {options!r}"
            )
        self.model, self.options = as_model(source), options.checked()
        self.discount = checked_discount(discount)
        model, options, matrix = self.model, self.options, transition_matrix(self.model)
        states, actions = model.successors.shape[:2]
        options.require_fit(states, actions)
        options.require_everywhere(exempt=model.terminal)
        live = ~np.asarray(model.terminal)
        self.available = options.initiation & live[:, None]

        def under_policy(here: Any, option: Any) -> csr_array:
            """Return the probabilities [pair, state × action] of the pairs' moves."""
            policy = options.policy[here, option].astype(float)
            pair, action = np.nonzero(policy)
            chances = (policy / policy.sum(1, keepdims=True))[pair, action]
            return csr_array(
                (chances, (pair, here[pair] * actions + action)), (len(here), states * actions)
            )

        running = self.available.copy()
        may_go_on = (options.termination < 1) & live[:, None]
        for option in np.flatnonzero((may_go_on & ~running).any(0) & running.any(0)):
            onwards = under_policy(np.arange(states), option) @ matrix * may_go_on[:, option]
            starts = np.flatnonzero(running[:, option])
            running[:, option] = np.isfinite(dijkstra(onwards > 0, indices=starts, min_only=True))

        self.choices, self.states = np.nonzero(running.T)
        pairs, moves = len(self.states), under_policy(self.states, self.choices)
        self.step_rewards = moves @ np.sum(model.probabilities * model.rewards, 2).ravel()
        self._pair = np.zeros(running.shape, np.int32)
        self._pair[self.states, self.choices] = np.arange(pairs)
        step = coo_array(moves @ matrix)
        self.ends: Any = self.discount * (step @ (1.0 - live))
        pair, after = step.coords
        weight = self.discount * step.data * live[after]
        stop = options.termination[after, self.choices[pair]].astype(float)
        next_pair = self._pair[after, self.choices[pair]]
        self.goes_on = csr_array((weight * (1 - stop), (pair, next_pair)), (pairs, pairs))
        self.stops = csr_array((weight * stop, (pair, after)), (pairs, states))
        self.goes_on.eliminate_zeros()
        self.stops.eliminate_zeros()

    @property
    def rewards(self) -> Floats:
        """Rₒ as [state, option], NaN where an option cannot be running."""
        return self.backup(np.zeros(len(self.available)))

    def backup(self, values: Floats) -> Floats:
        """Return Rₒ + Pₒ V as [state, option], NaN where an option cannot be running."""
        return self.by_state(self.solve(self.step_rewards + self.stops @ values))

    def outcomes(self, state: int, option: int) -> Floats:
        """Return Pₒ from one state: the discounted chance of stopping in each state."""
        for name, value, size in zip(
            ("state", "option"), (state, option), self.available.shape, strict=True
        ):
            Interval(0, size - 1, integer=True)(name, value)
        if not self.available[state, option]:
            raise ValueError(f"option {option} cannot start in state {state}")
        start = np.arange(len(self.states)) == self._pair[state, option]
        return self._factors.solve(start.astype(float), "T") @ self.stops

    def solve(self, by_pair: Floats) -> Floats:
        """Return M times a vector, or a matrix, with a row for each pair."""
        return self._factors.solve(by_pair) if self.goes_on.nnz else by_pair

    def by_state(self, by_pair: Floats) -> Floats:
        """Spread a value for each pair over [state, option], with NaN elsewhere."""
        table = np.full(self.available.shape, np.nan)
        table[self.states, self.choices] = by_pair
        return table

    @cached_property
    def _factors(self) -> Any:
        return factorised(self.goes_on, self.discount)


def factorised(onwards: Any, discount: float) -> Any:
    """Return the LU factors of I − `onwards`, a matrix of discounted transition probabilities."""
    if discount == 1:
        leaks = np.flatnonzero(onwards.sum(1) < 1 - 1e-12)
        if not len(leaks) or np.isinf(dijkstra(onwards.T, indices=leaks, min_only=True)).any():
            raise ValueError("an option or a policy can run for ever; use a discount below 1")
    # Pivoting on the diagonal never subtracts values, so even tiny ones keep their digits.
    system = csc_array(eye_array(onwards.shape[0]) - onwards)
    return splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
