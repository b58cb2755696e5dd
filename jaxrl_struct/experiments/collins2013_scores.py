"""How Collins & Frank (2013) score the two-phase task."""

import numpy as np
import xarray as xr

from jaxrl_struct.experiments.trial_scores import by_encounter, mean_of

PAPER = "Collins & Frank 2013"
DIRECTION = f"direction from {PAPER}; size ours"
SHOWINGS = 5
ERRORS = ("context_neglected", "stimulus_neglected", "both_neglected")
# By context C1 to C4 and stimulus: the correct action, and that of the wrong trained task-set.
CORRECT = np.array([[0, 1], [2, 3], [0, 1], [0, 3]])
OTHER_TASK_SET = np.array([[2, 3], [0, 1], [2, 3], [2, 1]])


def error_kinds(runs: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return which trials have each of the `ERRORS`."""
    context, stimulus, action = runs["context"].values, runs["stimulus"].values, runs["action"]
    of_context = action == OTHER_TASK_SET[context, stimulus]
    of_stimulus = action == CORRECT[context, 1 - stimulus]
    kinds = of_context, of_stimulus, ~(runs["correct"] | of_context | of_stimulus)
    return dict(zip(ERRORS, kinds, strict=True))


def transfer_scores(runs: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return accuracy and errors on the first showings in the test contexts, C3 and C4."""
    scores, kinds = {}, error_kinds(runs)
    for name, context in (("C3", 2), ("C4", 3)):
        early = (runs["context"] == context) & (runs["encounter"] <= SHOWINGS)
        scores[name] = mean_of(runs["correct"], early)
        scores[f"{name}_curve"] = by_encounter(runs, runs["context"] == context, 2 * SHOWINGS)
        scores |= {f"{name}_{kind}": mean_of(trials, early) for kind, trials in kinds.items()}
    return scores | {"transfer": scores["C3"] - scores["C4"]}
