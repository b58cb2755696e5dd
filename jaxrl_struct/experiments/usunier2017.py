"""Usunier, Synnaeve, Lin & Chintala (2017), Episodic exploration for deep deterministic policies.

A small battle stands in for StarCraft, so the numbers are our own targets.
"""

from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.agents import DQN, PPO, BattleScript, ZeroOrder
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.parallel import each_at_once
from jaxrl_struct.experiments.report import TARGET, Report, at_least, at_most, mean_is_positive
from jaxrl_struct.networks import CommandNetwork
from jaxrl_struct.running import sweep

PAPER = "Usunier et al. (2017)"
SEEDS, BATTLES = 10, 1000
STEPS, RIVAL_STEPS = 1_536_000, 327_680  # about 20,000 and 4,000 episodes
SCRIPTS = ("random", "closest", "weakest_closest")
MAIN, REDRAWN, BLIND = "zero-order", "u redrawn each step", "commands hidden"

_NARROW = CommandNetwork(16)
ZERO_ORDER = ZeroOrder(network=CommandNetwork(), num_envs=2, rollout_length=1024)
_NARROW_ZERO_ORDER = ZERO_ORDER.replace(network=_NARROW, perturbation=0.05, learning_rate=0.015)
RIVALS = {
    "REINFORCE": PPO(
        network=_NARROW,
        num_envs=8,
        rollout_length=128,
        epochs=1,
        minibatches=1,
        trace_decay=1.0,
        discount=1.0,
        reward_scale=0.02,
        learning_rate=0.01,
    ),
    "DQN": DQN(
        network=_NARROW,
        num_envs=16,
        rollout_length=8,
        batch_size=64,
        replay_size=50_000,
        reward_scale=0.02,
        test_epsilon=0.0,
    ),
    MAIN: _NARROW_ZERO_ORDER,
    REDRAWN: _NARROW_ZERO_ORDER.replace(redraw=True),
    BLIND: _NARROW_ZERO_ORDER,
}


def run(quick: bool = False) -> Report:
    """Zero-order exploration learns to fight about as well as a script (Usunier et al. 2017)."""
    agents = {MAIN: ZERO_ORDER} | {x: BattleScript(rule=x) for x in SCRIPTS}
    runs = each_at_once(lambda name: _fought(agents[name], STEPS, quick), agents)
    wins = {name: each["wins"] for name, each in runs.items()}
    best = max(float(wins[name].mean()) for name in SCRIPTS)
    focus = wins["weakest_closest"] - wins["closest"]
    claims = [
        at_least("Focused fire wins more than attacking the closest", TARGET, 0.1, focus.mean()),
        mean_is_positive(
            "Zero-order wins more than random targets", TARGET, wins[MAIN] - wins["random"], 0
        ),
        at_most("Zero-order's wins below the best script's", TARGET, 0.1, best - wins[MAIN].mean()),
    ]
    return Report(claims, {"battle": _figure(runs)}, runs)


def run_rivals(quick: bool = False) -> Report:
    """Zero-order exploration against DQN, REINFORCE and two ablations, with a narrower network."""
    runs = each_at_once(
        lambda name: _fought(RIVALS[name], RIVAL_STEPS, quick, show_commands=name != BLIND), RIVALS
    )
    claims = [
        mean_is_positive(
            f"Zero-order wins more than {name}",
            TARGET if name in (REDRAWN, BLIND) else PAPER,
            runs[MAIN]["wins"] - runs[name]["wins"],
            0,
            expected=False,
        )
        for name in RIVALS
        if name != MAIN
    ]
    return Report(claims, {"rivals": _figure(runs)}, runs)


def _fought(agent: Any, steps: int, quick: bool, **fields: Any) -> xr.Dataset:
    """Return any learning curve, and the share of `wins` in battles with learning off."""
    (env, params), seeds = make("Battle", **fields), 2 if quick else SEEDS
    options: dict[str, Any] = {"seeds": seeds, "progress": False}
    trained = None
    if not isinstance(agent, BattleScript):
        steps = 2048 if quick else steps
        trained = sweep(
            agent, env, params, steps=steps, window=steps // 20, final_states=True, **options
        )
    options |= {"episodes": 10 if quick else BATTLES, "seeds": range(seeds, 2 * seeds)}
    tests = sweep(agent, env, params, start=trained, learn=False, **options)
    wins = env.won(tests, params).mean("episode").assign_coords(seed=range(seeds))
    return (xr.Dataset() if trained is None else trained[["episode_reward"]]).assign(wins=wins)


def _figure(runs: dict[str, xr.Dataset]) -> Figure:
    figure = Figure(figsize=(13, 4.4), layout="constrained")
    curves, wins = figure.subplots(1, 2)
    plots.curves({x: y["episode_reward"] for x, y in runs.items() if "step" in y.dims}, curves)
    curves.set(title="While exploring", ylabel="damage dealt less damage taken")
    plots.distributions({name: each["wins"] for name, each in runs.items()}, ax=wins)
    wins.set(title="With learning off, by seed", ylabel="share of battles won", ylim=(0, 1))
    wins.tick_params("x", labelrotation=15)
    return figure
