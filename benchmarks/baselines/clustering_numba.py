"""Flat, joint and independent context-clustering agents on the 2018 grid task.

A compiled-loop baseline of the models in docs/clustering.md.
The best partition of contexts is found exactly by a dynamic programme over
subsets. A subset is a bit mask whose bit i is the i-th context to appear.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

SIDE, N_CELLS, N_KEYS, N_MOVES = 6, 36, 8, 4
UP, DOWN, LEFT, RIGHT, WAIT = range(5)
FLAT, JOINT, INDEPENDENT = range(3)
EPS = 0.01  # pseudo-count of both the reward and the mapping estimates
SWEEP_TOLERANCE = 0.01
TIE_TOLERANCE = 1e-9
MAX_STEPS = 20_000  # per agent; sizes the logarithm tables
MAX_CONTEXTS = 14

# Agent name -> (kind, discount, inverse temperature), as in the published runs.
AGENTS = {
    "flat": (FLAT, 0.8, 100.0),
    "joint": (JOINT, 0.75, 5.0),
    "independent": (INDEPENDENT, 0.75, 5.0),
}
# The movement that each of the eight keys produces.
MAPPINGS = (
    (LEFT, UP, DOWN, RIGHT, WAIT, WAIT, WAIT, WAIT),
    (WAIT, WAIT, WAIT, WAIT, UP, LEFT, RIGHT, DOWN),
    (LEFT, UP, WAIT, WAIT, WAIT, WAIT, RIGHT, DOWN),
    (WAIT, WAIT, DOWN, RIGHT, UP, LEFT, WAIT, WAIT),
)
CORNERS = ((0, 0), (0, 5), (5, 0), (5, 5))
HAZARD = (0.5, 0.67, 0.67, 0.75, 1.0, 1.0)


def _successor_table() -> Ints:
    """Cell reached from each cell (index 6x + y) by each movement or a wait."""
    x, y = np.divmod(np.arange(N_CELLS), SIDE)
    shifts = ((0, 1), (0, -1), (-1, 0), (1, 0), (0, 0))
    last = SIDE - 1
    columns = [SIDE * np.clip(x + i, 0, last) + np.clip(y + j, 0, last) for i, j in shifts]
    return np.stack(columns, axis=1)


SUCCESSOR = _successor_table()
_COUNT = np.arange(MAX_STEPS + 1.0)
_N_LOG_N = _COUNT * np.log(np.maximum(_COUNT, 1.0))
_N_LOG_N_EPS = _COUNT * np.log(_COUNT + EPS)
_LOG_N_4EPS = np.log(_COUNT + N_MOVES * EPS)


class Memory(NamedTuple):
    """Pooled counts and scores of every subset of contexts (first axis)."""

    visits: NDArray[np.int32]  # [subset, cell]
    wins: NDArray[np.int32]  # [subset, cell]
    presses: NDArray[np.int32]  # [subset, key, movement or wait]
    reward_ll: Floats
    mapping_ll: Floats
    log_prior: Floats


@njit
def new_memory(n_contexts: int, alpha: float) -> Memory:
    """Empty counts, with the prior weight log(alpha (size - 1)!) of each subset."""
    n = 1 << n_contexts
    log_prior = np.full(n, np.log(alpha))
    size = np.zeros(n, np.int64)
    for subset in range(1, n):
        smaller = subset & (subset - 1)
        size[subset] = size[smaller] + 1
        if smaller:
            log_prior[subset] = log_prior[smaller] + np.log(size[smaller])
    return Memory(
        np.zeros((n, N_CELLS), np.int32),
        np.zeros((n, N_CELLS), np.int32),
        np.zeros((n, N_KEYS, N_MOVES + 1), np.int32),
        np.zeros(n),
        np.zeros(n),
        log_prior,
    )


@njit
def admit(memory: Memory, bit: int) -> None:
    """Add a context without data: subsets holding it copy those without it."""
    for subset in range(bit):
        memory.visits[bit + subset] = memory.visits[subset]
        memory.wins[bit + subset] = memory.wins[subset]
        memory.presses[bit + subset] = memory.presses[subset]
        memory.reward_ll[bit + subset] = memory.reward_ll[subset]
        memory.mapping_ll[bit + subset] = memory.mapping_ll[subset]


@njit
def _cell_ll(visits: int, wins: int) -> float:
    return _N_LOG_N_EPS[wins] + _N_LOG_N[visits - wins] - _N_LOG_N_EPS[visits]


@njit
def observe(
    memory: Memory, bit: int, others: int, key: int, move: int, cell: int, reward: int
) -> None:
    """Record one step in each subset made of `bit` and any part of `others`."""
    visits, wins, presses, reward_ll, mapping_ll, _ = memory
    part = others
    while True:
        s = part | bit
        n, w = visits[s, cell], wins[s, cell]
        reward_ll[s] += _cell_ll(n + 1, w + reward) - _cell_ll(n, w)
        visits[s, cell], wins[s, cell] = n + 1, w + reward

        moved = 0
        for m in range(N_MOVES):
            moved += presses[s, key, m]
        total = moved + presses[s, key, WAIT]
        change = moved * (_LOG_N_4EPS[total] - _LOG_N_4EPS[total + 1])
        if move != WAIT:
            k = presses[s, key, move]
            change += _N_LOG_N_EPS[k + 1] - _N_LOG_N_EPS[k] - _LOG_N_4EPS[total + 1]
        mapping_ll[s] += change
        presses[s, key, move] += 1

        if part == 0:
            return
        part = (part - 1) & others


@njit
def solve_rest(
    memory: Memory, w_reward: float, w_mapping: float, others: int, best: Floats
) -> None:
    """Fill best[U] with the top partition score of every subset U of `others`."""
    _, _, _, reward_ll, mapping_ll, log_prior = memory
    best[0] = 0.0
    group = -others & others
    while group:
        anchor = group & -group
        pool = part = group ^ anchor
        top = -np.inf
        while True:
            s = part | anchor
            score = log_prior[s] + w_reward * reward_ll[s] + w_mapping * mapping_ll[s]
            top = max(top, score + best[pool ^ part])
            if part == 0:
                break
            part = (part - 1) & pool
        best[group] = top
        group = (group - others) & others


@njit
def best_cluster(
    memory: Memory, w_reward: float, w_mapping: float, bit: int, others: int, best: Floats
) -> int:
    """The current context's cluster in the best partition; ties favour early contexts."""
    _, _, _, reward_ll, mapping_ll, log_prior = memory
    top, winner, part = -np.inf, bit, others
    while True:
        s = part | bit
        score = log_prior[s] + w_reward * reward_ll[s] + w_mapping * mapping_ll[s]
        score += best[others ^ part]
        differing = s ^ winner
        if score > top + TIE_TOLERANCE or (
            score >= top - TIE_TOLERANCE and s & differing & -differing
        ):
            top, winner = score, s
        if part == 0:
            return winner
        part = (part - 1) & others


@njit
def _softmax_in_place(x: Floats, beta: float) -> None:
    peak, total = x.max(), 0.0
    for i in range(x.size):
        x[i] = np.exp(beta * (x[i] - peak))
        total += x[i]
    for i in range(x.size):
        x[i] /= total


@njit
def movement_policy(
    memory: Memory, cluster: int, cell: int, gamma: float, beta: float, work: Floats, out: Floats
) -> None:
    """Plan on the cluster's reward estimate and write the movement probabilities."""
    estimate, value, backup = work[0], work[1], work[2]
    for s in range(N_CELLS):
        estimate[s] = (memory.wins[cluster, s] + EPS) / (memory.visits[cluster, s] + EPS)
        value[s], backup[s] = 0.0, estimate[s]
    change = np.inf
    while change >= SWEEP_TOLERANCE:
        change = 0.0
        for s in range(N_CELLS):
            top = max(
                max(backup[SUCCESSOR[s, UP]], backup[SUCCESSOR[s, LEFT]]),
                max(backup[SUCCESSOR[s, RIGHT]], backup[SUCCESSOR[s, DOWN]]),
            )
            change = max(change, abs(top - value[s]))
            value[s], backup[s] = top, estimate[s] + gamma * top
    for m in range(N_MOVES):
        out[m] = backup[SUCCESSOR[cell, m]]
    _softmax_in_place(out, beta)
    _softmax_in_place(out, beta)


@njit
def key_policy(memory: Memory, cluster: int, p_move: Floats, out: Floats) -> None:
    """Write the key probabilities that the cluster's mapping gives to `p_move`."""
    presses = memory.presses
    out[:] = 0.0
    for m in range(N_MOVES):
        total = N_KEYS * EPS
        for key in range(N_KEYS):
            total += presses[cluster, key, m]
        weight = p_move[m] / total
        for key in range(N_KEYS):
            out[key] += weight * (presses[cluster, key, m] + EPS)


@njit
def draw(weights: Floats) -> int:
    """Sample an index in proportion to non-negative weights."""
    u = np.random.random() * weights.sum()
    for i in range(weights.size):
        u -= weights[i]
        if u < 0.0:
            return i
    return int(weights.argmax())


@njit
def context_order(n_contexts: int, trials_per_context: int, hazard: Floats) -> Ints:
    """Draw the context of every trial, switching at the given hazard rates."""
    remaining = np.full(n_contexts, float(trials_per_context))
    order = np.empty(n_contexts * trials_per_context, np.int64)
    context, run = draw(remaining), 0
    for trial in range(order.size):
        order[trial] = context
        remaining[context] -= 1
        elsewhere = remaining.copy()
        elsewhere[context] = 0
        leave = remaining[context] == 0 or np.random.random() < hazard[min(run, hazard.size - 1)]
        if leave and elsewhere.sum() > 0:
            context, run = draw(elsewhere), 0
        else:
            run += 1
    return order


@njit
def _run_agent(
    kind: int, goals: Ints, mappings: Ints, order: Ints, alpha: float, gamma: float, beta: float
) -> int:
    n_contexts = goals.size
    memory = new_memory(n_contexts, alpha)
    best = np.zeros((2, 1 << n_contexts))
    work, p_move, p_key = np.empty((3, N_CELLS)), np.empty(N_MOVES), np.empty(N_KEYS)
    bits = np.zeros(n_contexts, np.int64)
    seen, previous, steps = 0, -1, 0
    for context in order:
        if bits[context] == 0:
            bits[context] = seen + 1
            if kind != FLAT:
                admit(memory, seen + 1)
            seen = 2 * seen + 1
        bit = bits[context]
        others = 0 if kind == FLAT else seen ^ bit
        if context != previous and kind == JOINT:
            solve_rest(memory, 1.0, 1.0, others, best[0])
        elif context != previous and kind == INDEPENDENT:
            solve_rest(memory, 1.0, 0.0, others, best[0])
            solve_rest(memory, 0.0, 1.0, others, best[1])
        previous = context

        cell = SIDE * np.random.randint(1, SIDE - 1) + np.random.randint(1, SIDE - 1)
        reward = 0
        while reward == 0:
            if steps == MAX_STEPS:
                raise RuntimeError("an agent exceeded MAX_STEPS")
            for_reward = for_mapping = bit
            if kind == JOINT:
                for_reward = for_mapping = best_cluster(memory, 1.0, 1.0, bit, others, best[0])
            elif kind == INDEPENDENT:
                for_reward = best_cluster(memory, 1.0, 0.0, bit, others, best[0])
                for_mapping = best_cluster(memory, 0.0, 1.0, bit, others, best[1])
            movement_policy(memory, for_reward, cell, gamma, beta, work, p_move)
            key_policy(memory, for_mapping, p_move, p_key)
            key = draw(p_key)
            move = mappings[context, key]
            cell = SUCCESSOR[cell, move]
            reward = int(cell == goals[context])
            observe(memory, bit, others, key, move, cell, reward)
            steps += 1
    return steps


@njit
def _run_agents(
    kind: int,
    goals: Ints,
    mappings: Ints,
    hazard: Floats,
    trials_per_context: int,
    alpha: float,
    gamma: float,
    beta: float,
    n_agents: int,
    seed: int,
) -> Ints:
    np.random.seed(seed)
    totals = np.empty(n_agents, np.int64)
    for i in range(n_agents):
        order = context_order(goals.size, trials_per_context, hazard)
        totals[i] = _run_agent(kind, goals, mappings, order, alpha, gamma, beta)
    return totals


def total_steps(
    agent: str,
    goals: Sequence[Sequence[int]],
    mappings: Sequence[Sequence[int]],
    hazard: Sequence[float],
    alpha: float,
    n_agents: int,
    seed: int,
    *,
    trials_per_context: int = 4,
) -> np.ndarray:
    """Simulate `n_agents` agents and return the key presses each one needed.

    `agent` is "flat", "joint" or "independent". For each context, `goals` holds
    an (x, y) cell and `mappings` the movement of each of the eight keys (UP,
    DOWN, LEFT, RIGHT or WAIT). `hazard[k]` is the chance of leaving a context
    after k + 1 trials in a row. The flat agent ignores `alpha`.
    """
    if agent not in AGENTS:
        raise ValueError(f"agent must be one of {sorted(AGENTS)}, not {agent!r}")
    xy, moves = np.asarray(goals, np.int64), np.asarray(mappings, np.int64)
    rates = np.asarray(hazard, np.float64)
    n = len(xy)
    if not 1 <= n <= MAX_CONTEXTS or xy.shape != (n, 2) or xy.min() < 0 or xy.max() >= SIDE:
        raise ValueError(f"goals must be 1 to {MAX_CONTEXTS} (x, y) cells of the grid")
    if moves.shape != (n, N_KEYS) or any(set(row) - {WAIT} != set(range(N_MOVES)) for row in moves):
        raise ValueError("each context needs eight keys that cover all four movements")
    if rates.ndim != 1 or rates.size == 0 or not 0 < alpha < np.inf or trials_per_context < 1:
        raise ValueError("need at least one hazard rate, one trial and a finite alpha > 0")
    kind, gamma, beta = AGENTS[agent]
    cells = SIDE * xy[:, 0] + xy[:, 1]
    return _run_agents(
        kind, cells, moves, rates, trials_per_context, float(alpha), gamma, beta, n_agents, seed
    )


def main(n_agents: int = 2000) -> None:
    """Print mean steps against the authors' means, and CPU time without compilation."""
    pairs = (0, 0, 1, 1, 2, 2, 3, 3)
    simulations = {
        "sim 1": (
            (0, 3, 0, 3),
            (0, 0, 1, 1),
            {"flat": 263.5, "joint": 267.5, "independent": 205.2},
        ),
        "sim 2": (pairs, pairs, {"flat": 524.8, "joint": 384.3, "independent": 441.6}),
    }
    for name, (goal_ids, mapping_ids, published) in simulations.items():
        task = [CORNERS[g] for g in goal_ids], [MAPPINGS[m] for m in mapping_ids], HAZARD
        for agent, target in published.items():
            total_steps(agent, *task, 1.0, 1, 0)
            start = time.process_time()
            steps = total_steps(agent, *task, 1.0, n_agents, 1)
            ms = 1e3 * (time.process_time() - start) / n_agents
            print(
                f"{name} {agent:11} mean {steps.mean():6.1f}  sd {steps.std(ddof=1):4.1f}"
                f"  published {target}  {ms:.2f} ms per agent"
            )


if __name__ == "__main__":
    main()
