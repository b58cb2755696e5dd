"""A deep run's results, added up on the host in double precision as its rollouts arrive."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.running.budget import Budget

Arrays = dict[str, NDArray[Any]]
RESULTS = (
    *("steps", "reward", "truncated", "episodes", "episode_reward", "episode_steps", "failed"),
    *("option_use", "option_steps", "termination_rate"),
    *("seed", "step", "episode", "time", "option_index"),
)
"""The names of a sweep's own variables and dimensions."""


class Tally:
    """Totals for each window or episode. Of n environments, step t × n + i is the i-th's t-th.

    Episodes are numbered in the same way, so a budget of episodes takes an equal share from each
    environment, and does not favour the short ones that end first.
    """

    def __init__(self, budget: Budget, envs: int, options: int, record: tuple[str, ...]) -> None:
        self.budget, self.options, self.steps = budget, options, 0
        self.totals: Arrays = {}
        self.open_episodes = np.zeros((2, envs))  # their rewards and steps so far
        self.records: dict[str, list[NDArray[Any]]] = {name: [] for name in record}

    @property
    def share_done(self) -> float:
        """How much of the budget is used."""
        if self.budget.steps:
            return min(self.steps / self.budget.steps, 1.0)
        return np.count_nonzero(self.totals.get("steps", 0)) / self.budget.bins

    def add(self, signals: Arrays, reports: Arrays) -> None:
        """Count some rollouts' signals [rollouts, steps, envs, ...] and reports [rollouts]."""
        rollouts, length, envs = signals["first"].shape
        flat = {name: x.reshape(-1, *x.shape[3:]) for name, x in signals.items()}
        numbers, budget = self.steps + np.arange(rollouts * length * envs), self.budget
        self.steps += len(numbers)
        if budget.steps:
            bins, counts = (
                np.minimum(numbers // budget.width, budget.bins - 1),
                numbers < budget.steps,
            )
        else:
            bins, counts = flat["episode_index"], flat["episode_index"] < budget.bins
        kept = slice(None) if counts.all() else counts
        for name, pieces in self.records.items():
            pieces.append(np.array(flat[name][kept]))
        ended = flat["terminated"] | flat["truncated"]
        amounts = {"steps": counts, "reward": flat["step_reward"], "truncated": flat["truncated"]}
        if self.options:
            amounts |= {"choices": flat["chose_option"], "starts": flat["first"]}
            cells = bins * self.options + flat["option"].clip(0)
            self._count({"option_use": counts}, cells, kept, self.options)
        self._count(amounts, bins, kept)
        if budget.steps:
            at, finished = self._finished(
                flat["step_reward"].reshape(-1, envs), ended.reshape(-1, envs)
            )
            self._count(finished, bins[at], counts[at])
            last = slice(length * envs - 1, None, length * envs)
            for name, values in reports.items():
                learned = {f"report.{name}": values, f"updates.{name}": np.ones(rollouts)}
                self._count(learned, bins[last], counts[last] & ~np.isnan(values))

    def results(self, dtype: Any) -> Arrays:
        """Return each result by window or episode."""
        t = self.totals

        def ratio(top: Any, bottom: Any) -> NDArray[Any]:
            return (top / np.where(bottom > 0, bottom, np.nan)).astype(dtype)

        results = {"reward": t["reward"].astype(dtype)}
        if self.budget.steps:
            results |= {name: t[name].astype(np.int32) for name in ("episodes", "truncated")}
            results |= {x: ratio(t[x], t["episodes"]) for x in ("episode_reward", "episode_steps")}
        else:
            results |= {"steps": t["steps"].astype(np.int32), "truncated": t["truncated"] > 0}
        if self.options:
            results |= {
                "option_use": ratio(t["option_use"].reshape(-1, self.options), t["steps"][:, None]),
                "option_steps": ratio(t["steps"], t["choices"]),
                "termination_rate": ratio(t["choices"] - t["starts"], t["steps"] - t["starts"]),
            }
        names = [name.removeprefix("report.") for name in t if name.startswith("report.")]
        return results | {name: ratio(t[f"report.{name}"], t[f"updates.{name}"]) for name in names}

    def recorded(self) -> Arrays:
        """Return the recorded signals, by step."""
        return {name: np.concatenate(pieces) for name, pieces in self.records.items()}

    def arrays(self) -> Arrays:
        """Return all that `restore` needs."""
        named = {f"total.{name}": x for name, x in self.totals.items()}
        named |= {f"record.{name}": x for name, x in self.recorded().items()}
        return named | {"steps": np.array(self.steps), "open_episodes": self.open_episodes}

    def restore(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Go on from where `arrays` was called."""
        self.steps, self.open_episodes = int(arrays["steps"]), arrays["open_episodes"]
        self.totals = {
            x.removeprefix("total."): arrays[x] for x in arrays if x.startswith("total.")
        }
        self.records = {name: [arrays[f"record.{name}"]] for name in self.records}

    def _count(self, amounts: Arrays, bins: NDArray[Any], kept: Any, columns: int = 1) -> None:
        lowest = (bins := bins[kept]).min(initial=self.budget.bins * columns)
        for name, values in amounts.items():
            if name not in self.totals:
                self.totals[name] = np.zeros(self.budget.bins * columns)
            sums = np.bincount(bins - lowest, values[kept])
            self.totals[name][lowest : lowest + len(sums)] += sums

    def _finished(self, rewards: NDArray[Any], ended: NDArray[Any]) -> tuple[NDArray[Any], Arrays]:
        """Return the steps at which episodes ended, and those episodes' totals."""
        amounts = np.stack([rewards.T, np.ones_like(rewards.T)]).astype(float)
        amounts[:, :, 0] += self.open_episodes
        begins = np.concatenate([np.ones_like(ended[:1]), ended[:-1]]).T
        sums = np.add.reduceat(amounts.reshape(2, -1), np.flatnonzero(begins), axis=1)
        # Each stretch stops at an episode's end, or at its environment's last step so far.
        envs, times = np.nonzero(np.concatenate([ended[:-1], np.ones_like(ended[:1])]).T)
        is_whole = ended[times, envs]
        self.open_episodes = np.where(ended[-1], 0, sums[:, times == len(ended) - 1])
        totals = {"episode_reward": sums[0, is_whole], "episode_steps": sums[1, is_whole]}
        at = (times * ended.shape[1] + envs)[is_whole]
        return at, totals | {"episodes": np.ones(len(at))}
