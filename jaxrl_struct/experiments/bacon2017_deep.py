"""Option-critic's replay form against DQN, after Bacon, Harb & Precup (2017), arXiv:1609.05140.

The paper finds it as good as DQN or better on four Atari games. These are MinAtar's, with both
agents tuned alike, and here that does not reproduce.
"""

from jaxrl_struct.experiments.minatar_protocol import (
    RANDOM_RETURNS,
    as_files,
    learning_curves,
    score,
)
from jaxrl_struct.experiments.minatar_settings import tuned_runs
from jaxrl_struct.experiments.report import Claim, Report

NAMES = OPTIONS, FLAT = "replay option-critic", "DQN"


def run(quick: bool = False) -> Report:
    """Deep option-critic in its replay form against DQN, on MinAtar."""
    runs, claims = tuned_runs(NAMES, quick), []
    for game, by_agent in runs.items():
        means = {name: float(score(each).mean()) for name, each in by_agent.items()}
        for name, mean in means.items():
            claim, floor = (
                f"{game}: {name} doubles the return of random play",
                2 * RANDOM_RETURNS[game],
            )
            claims.append(Claim(claim, "our target", floor, mean, mean >= floor))
        claim, holds = f"{game}: option-critic matches or beats DQN", means[OPTIONS] >= means[FLAT]
        source = "Bacon et al. 2017, on Atari"
        claims.append(Claim(claim, source, means[FLAT], means[OPTIONS], holds, expected=False))
    return Report(claims, {"bacon2017-deep": learning_curves(runs)}, as_files(runs))
