"""Schultz, Dayan & Montague (1997), A neural substrate of prediction and reward.

The TD error stands for dopamine firing above baseline. The timing and constants are ours, and the
references follow from them in closed form or are regression values.
"""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct.agents import TDLambda
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.report import CLOSED_FORM, OURS, Claim, Report, matches
from jaxrl_struct.running import sweep

CUE, REWARD, LATE, TIMES, TRIALS = 5, 15, 20, 24, 300
AGENT = TDLambda(learning_rate=0.1, discount=0.98)
FIRST_CUE_RESPONSE = {0.0: 11, 0.9: 2}
LARGEST_BUMP = {0.0: 0.279476, 0.9: 0.027948}
FLOAT32 = 1e-5


def run(quick: bool = False) -> Report:
    """Dopamine as a TD error that moves from the reward to the cue (Schultz et al. 1997)."""
    options = {"seeds": 1, "grid": {"trace_decay": list(LARGEST_BUMP)}, "record": "reward_error"}
    runs = {
        "training": sweep(
            AGENT, *make("Conditioning"), episodes=TRIALS, final_states=True, **options
        )
    }
    for name, change in (("omitted", {"reward_size": 0}), ("late", {"reward_time": LATE})):
        task = make("Conditioning", **change)
        runs[name] = sweep(AGENT, *task, episodes=1, start=runs["training"], learn=False, **options)
    errors = {name: _by_trial(dataset) for name, dataset in runs.items()}
    claims = [claim for decay in LARGEST_BUMP for claim in _claims(decay, errors)]
    return Report(claims, {"dopamine": _figure(errors)}, runs)


def _by_trial(runs: xr.Dataset) -> xr.DataArray:
    errors = runs["reward_error"].values.reshape(len(LARGEST_BUMP), -1, TIMES)
    trials, times = (np.arange(1, size + 1) for size in errors.shape[1:])
    return xr.DataArray(errors, {"decay": list(LARGEST_BUMP), "trial": trials, "time": times})


def _claims(decay: float, errors: dict[str, xr.DataArray]) -> list[Claim]:
    training, omitted, late = (each.sel(decay=decay) for each in errors.values())
    cue, between = (
        training.sel(time=CUE),
        training.sel(time=slice(CUE + 1, REWARD - 1), trial=slice(20, None)),
    )
    fading = abs(training.sel(time=REWARD) - 0.9 ** (training["trial"] - 1)).max()
    findings = [
        ("the reward's error departs from 0.9ⁿ⁻¹ by", CLOSED_FORM, 0, fading),
        ("the cue's last error is γ¹⁰", CLOSED_FORM, 0.98**10, cue[-1]),
        ("an omitted reward's error", CLOSED_FORM, -1, omitted.sel(time=REWARD)[0]),
        ("a late reward's error when due", CLOSED_FORM, -1, late.sel(time=REWARD)[0]),
        ("a late reward's error on arrival", CLOSED_FORM, 1, late.sel(time=LATE)[0]),
        ("first trial with a cue response", OURS, FIRST_CUE_RESPONSE[decay], (cue > 0).idxmax()),
        ("largest error in between, from trial 20", OURS, LARGEST_BUMP[decay], between.max()),
    ]
    return [
        matches(f"λ = {decay}: {claim}", source, reference, measured, FLOAT32)
        for claim, source, reference, measured in findings
    ]


def _figure(errors: dict[str, xr.DataArray]) -> Figure:
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    figure.suptitle(f"The TD error, with a cue at time {CUE} and a reward at {REWARD}")
    for decay, (left, right) in zip(LARGEST_BUMP, figure.subplots(2, 2), strict=True):
        training, omitted, late = (each.sel(decay=decay) for each in errors.values())
        mesh = left.pcolormesh(training["time"], training["trial"], training, vmin=0, vmax=1)
        figure.colorbar(mesh, label="TD error")
        left.set(title=f"λ = {decay}: learning", xlabel="time", ylabel="trial")
        traces = {
            "first trial": training[0],
            "trained": training[-1],
            "reward omitted": omitted[0],
            "reward late": late[0],
        }
        for (label, trace), dashes in zip(traces.items(), ("-", "-", "--", ":"), strict=True):
            right.plot(trace["time"], trace, dashes, label=label)
        right.set(title=f"λ = {decay}: single trials", xlabel="time", ylabel="TD error")
        right.legend(frameon=False, loc="lower left")
    return figure
