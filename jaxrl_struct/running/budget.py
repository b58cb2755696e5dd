"""How long a run lasts, and how its results are binned."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxrl_struct.core import COUNT

_DEFAULT_WINDOWS = 100


@dataclasses.dataclass(frozen=True)
class Budget:
    """Either `bins` episodes, or `steps` steps in `bins` windows of `width` steps."""

    bins: int
    steps: int | None = None
    width: int = 0

    @classmethod
    def of(cls, episodes: Any, steps: Any, window: Any = None, longest_episode: int = 1) -> Budget:
        """Read the user's arguments. By default a window is long enough for an episode to end."""
        if (episodes is None) == (steps is None):
            raise ValueError("give either episodes= or steps=, and not both")
        if episodes is not None:
            if window is not None:
                raise ValueError("window= bins a budget of steps=; leave it out with episodes=")
            return cls(int(COUNT("episodes", episodes)))
        steps = int(COUNT("steps", steps))
        if window is not None:
            width = min(int(COUNT("window", window)), steps)
            return cls(-(-steps // width), steps, width)
        bins = min(max(steps // max(longest_episode, 1), 1), _DEFAULT_WINDOWS)
        return cls(bins, steps, steps // bins)

    @property
    def episodes(self) -> int | None:
        """The number of episodes, if that is the budget."""
        return None if self.steps else self.bins

    @property
    def coords(self) -> dict[str, NDArray[Any]]:
        """Episode numbers, or the step count at each window's end; the last takes what is left."""
        if self.steps is None:
            return {"episode": np.arange(self.bins)}
        return {"step": np.append(self.width * np.arange(1, self.bins), self.steps)}
