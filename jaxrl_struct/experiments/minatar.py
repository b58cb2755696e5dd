"""Our five deep agents on MinAtar's five games, each tuned with the same budget."""

from jaxrl_struct.experiments.minatar_protocol import (
    AGENTS,
    FLAT,
    WITH_OPTIONS,
    as_files,
    learning_curves,
    score,
)
from jaxrl_struct.experiments.minatar_settings import tuned_runs
from jaxrl_struct.experiments.report import TARGET, Claim, Report

GAMES_TO_MATCH = 3
MATCHES_ON = ("Asterix", "Breakout")
"""The games on which the target is known to be met."""


def run(quick: bool = False) -> Report:
    """Deep option agents against PPO and DQN, all tuned alike, on MinAtar."""
    runs, claims = tuned_runs(AGENTS, quick), []
    for game, by_agent in runs.items():
        means = {name: float(score(each).mean()) for name, each in by_agent.items()}
        options, flat = (max(kind, key=means.__getitem__) for kind in (WITH_OPTIONS, FLAT))
        claim = f"{game}: the best option agent, {options}, matches the best flat one, {flat}"
        holds = means[options] >= means[flat]
        claims.append(Claim(claim, TARGET, means[flat], means[options], holds, game in MATCHES_ON))
    count = sum(claim.holds for claim in claims)
    holds, expected = count >= GAMES_TO_MATCH, len(MATCHES_ON) >= GAMES_TO_MATCH
    claim = "games where that holds, at least"
    claims.append(Claim(claim, TARGET, GAMES_TO_MATCH, count, holds, expected))
    return Report(claims, {"minatar": learning_curves(runs)}, as_files(runs))
