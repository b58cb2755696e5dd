"""Ribas-Fernandes et al. (2011), A neural signature of hierarchical reinforcement learning.

A package that jumps can change the way to the subgoal and leave the whole way as long. Only a
hierarchical agent then has an error. The coordinates are ours; the references are closed forms.
"""

import numpy as np
from matplotlib.figure import Figure

from jaxrl_struct.agents import Courier
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.report import CLOSED_FORM, Report, matches
from jaxrl_struct.running import sweep

SIGNALS = ("reward_error", "pseudo_reward_error")
ERRORS = {  # by where the package jumps to
    (8, 0): (0, -0.160023),
    (-2, 0): (0, 0.21951),
    (3, -4): (0, 0),
    (5, 0): (0.182763, 0),
    (-5, 0): (-0.163376, 0),
}


def run(quick: bool = False) -> Report:
    """Pseudo-reward prediction errors when a subgoal jumps (Ribas-Fernandes et al. 2011)."""
    env, params = make("Delivery")
    grid = {"jump_to": {str(place): place for place in ERRORS}}
    runs = sweep(Courier(), env, params, seeds=1, episodes=1, grid=grid, record=SIGNALS)
    at_jump = runs.isel(seed=0, time=0)
    claims = [
        matches(
            f"Jump to {place}: {name.replace('_', ' ')}",
            CLOSED_FORM,
            error,
            at_jump[name].sel(jump_to=str(place)),
        )
        for place, errors in ERRORS.items()
        for name, error in zip(SIGNALS, errors, strict=True)
    ]
    later = abs(runs[list(SIGNALS)].isel(time=slice(1, None))).to_dataarray().max()
    claims.append(matches("The largest error on any ordinary step", CLOSED_FORM, 0, later))

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    field, bars = figure.subplots(1, 2)
    angle = np.linspace(0, 2 * np.pi, 200)
    field.plot(3 + 5 * np.cos(angle), 4 * np.sin(angle), "C0--", label="same whole distance")
    field.plot(5 * np.cos(angle), 5 * np.sin(angle), "C1--", label="same distance to the package")
    places = {name: np.asarray(getattr(params, name)) for name in ("truck", "package", "house")}
    for label, place in (places | grid["jump_to"]).items():
        field.plot(
            *place, "ks" if label in places else "ko", mfc="black" if label in places else "white"
        )
        field.annotate(
            label,
            place,
            (0, -15 if label in places else 7),
            textcoords="offset points",
            ha="center",
            backgroundcolor="#ffffffb0",
            zorder=2,
        )
    field.set(aspect="equal", title="Where the package jumps", xlim=(-6.5, 9.5), ylim=(-7.5, 6))
    field.legend(frameon=False, loc="lower right")
    for shift, name in zip((-0.2, 0.2), SIGNALS, strict=True):
        bars.bar(np.arange(len(ERRORS)) + shift, at_jump[name], 0.4, label=name.replace("_", " "))
    bars.axhline(0, color="black", lw=0.8)
    bars.set_xticks(range(len(ERRORS)), list(grid["jump_to"]))
    bars.set(title="Errors at the jump", xlabel="jump to")
    bars.legend(frameon=False, loc="lower center")
    return Report(claims, {"delivery": figure}, {"delivery": runs})
