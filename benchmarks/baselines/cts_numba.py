"""C-TS on the three-phase transfer task, as one compiled loop with no code of the library's."""

import numpy as np
from numba import njit

TRIALS = (120, 120, 80)
CONTEXTS, STIMULI, ACTIONS = 5, 4, 4


@njit(cache=False)
def _round(phase: int) -> np.ndarray:
    """Return a round's inputs, each as 4 × context + stimulus."""
    if phase == 2:
        return np.array([14, 15, 18, 19])
    return np.array([0, 1, 4, 5, 8, 8, 9, 9]) + 2 * phase


@njit(cache=False, fastmath=True)
def rewards(
    agents: int, alpha: float, beta: float, prior: float, forgetting: float, seed: int
) -> np.ndarray:
    """Return each agent's reward on each trial."""
    np.random.seed(seed)
    correct = np.array([[0, 1, 0, 3], [0, 1, 0, 3], [2, 3, 2, 1], [0, 0, 0, 0], [0, 0, 0, 1]])
    results = np.zeros((agents, sum(TRIALS)), np.float32)
    q, policy, own = np.empty((CONTEXTS, ACTIONS)), np.empty(ACTIONS), np.empty(ACTIONS)
    for agent in range(agents):
        correct[3] = correct[2 * (agent % 2)]
        beliefs, known = np.zeros((CONTEXTS, CONTEXTS)), np.zeros(CONTEXTS, np.int64)
        counts, seen, trial = np.zeros((2, CONTEXTS, STIMULI, ACTIONS)), 0, 0
        flat = counts.reshape(-1)
        for phase in range(3):
            inputs = _round(phase)
            for place in range(TRIALS[phase]):
                if place % len(inputs) == 0:
                    np.random.shuffle(inputs)
                c, s = divmod(inputs[place % len(inputs)], STIMULI)
                if known[c] == 0:
                    beliefs[c] = beliefs.sum(0) / (alpha + seen)
                    beliefs[c, seen] = alpha / (alpha + seen)
                    seen += 1
                    known[c] = seen
                policy[:] = 0
                for k in range(known[c]):
                    summed = 0.0
                    for a in range(ACTIONS):
                        wins, losses = counts[0, k, s, a], counts[1, k, s, a]
                        q[k, a] = (prior + wins) / (2 * prior + wins + losses)
                        own[a] = np.exp(beta * q[k, a])
                        summed += own[a]
                    for a in range(ACTIONS):
                        policy[a] += own[a] * (beliefs[c, k] / summed)
                action, left = 0, np.random.random() - policy[0]
                while left > 0 and action < ACTIONS - 1:
                    action += 1
                    left -= policy[action]
                paid, evidence, best = action == correct[c, s], 0.0, 0
                for k in range(known[c]):
                    beliefs[c, k] *= q[k, action] if paid else 1 - q[k, action]
                    evidence += beliefs[c, k]
                for k in range(known[c]):
                    beliefs[c, k] /= evidence
                    if beliefs[c, k] > beliefs[c, best] + 1e-6:
                        best = k
                for entry in range(len(flat)):
                    flat[entry] *= 1 - forgetting
                counts[0 if paid else 1, best, s, action] += 1
                results[agent, trial] = paid
                trial += 1
    return results
