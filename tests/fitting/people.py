"""Small studies, and a model whose every answer has a closed form."""

import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxrl_struct as jrs
from jaxrl_struct.core import PROBABILITY, param


class Coin(jrs.Agent):
    """Takes the first of two actions with a fixed chance."""

    chance: float = param(0.5, PROBABILITY, fit=(0.0, 1.0))

    def init(self, key, spec):
        return jnp.zeros(())

    def policy(self, state, obs):
        return jnp.log(jnp.stack([self.chance, 1 - self.chance]))

    def update(self, state, transition):
        return state, {}


def flips(heads, trials=40, **columns):
    """Return a table in which each person chooses "H" so many times, and then "T"."""
    person, trial = np.divmod(np.arange(len(heads) * trials), trials)
    choice = np.where(trial < np.asarray(heads)[person], "H", "T")
    given = {name: np.resize(values, len(trial)) for name, values in columns.items()}
    return pd.DataFrame({"participant": person, "choice": choice, "reward": 1} | given)


def set_size_study(people, seed=0):
    """Return unequal people who repeat a rewarded action if they recall it, with some misses."""
    rng, rows = np.random.default_rng(seed), []
    for person in range(1, people + 1):
        recall = rng.uniform(0.7, 0.95)
        for block, size in enumerate([2, 5, 1, 3, 6, 4][: 4 + person % 3], 1):
            answers, known = rng.integers(1, 4, size), {}
            for trial, stimulus in enumerate(rng.permutation(np.arange(9 * size) % size), 1):
                recalled = stimulus in known and rng.random() < recall ** (size / 3)
                choice = known[stimulus] if recalled else rng.integers(1, 4)
                if reward := int(choice == answers[stimulus]):
                    known[stimulus] = choice
                response = (
                    (-1, -1, -1)
                    if rng.random() < 0.03
                    else (choice, reward, round(rng.uniform(0.1, 1.3), 3))
                )
                rows.append(
                    (person, block, size, trial, stimulus + 1, answers[stimulus], *response)
                )
    names = "participant", "block", "set_size", "trial", "stimulus", "correct_action"
    return pd.DataFrame(rows, columns=[*names, "choice", "reward", "rt"])
