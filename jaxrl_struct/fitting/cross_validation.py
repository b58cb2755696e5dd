"""Scoring choices that a fit has not seen."""

import copy

import numpy as np
import pandas as pd

from jaxrl_struct.core import Interval
from jaxrl_struct.fitting.estimation import Fit, require_fit
from jaxrl_struct.fitting.likelihood import NO_FOLD, Array, Problems


def cross_validate(fit: Fit, folds: int = 2) -> pd.DataFrame:
    """Return each participant's `held_out_nll`, and the `held_out_trials` that it sums over.

    Whole blocks are dealt to the folds in turn, condition by condition, and each fold is scored
    under a fit to the others. A person with one block has it cut into `folds` + 1 stretches, and
    each but the first is scored under a fit to those before it.
    """
    study, problems = require_fit(fit, "cross_validate").study, fit.optima.problems
    folds, scored = int(Interval(2, 100, integer=True)("folds", folds)), ~study.history.skipped
    blocks = _dealing_order(fit)
    counts = np.zeros(len(study.counts))
    np.fmax.at(counts, study.person, blocks.to_numpy())
    objective = copy.copy(fit.objective)
    objective.folds = (blocks.fillna(1).to_numpy(int) - 1) % folds

    each, fold = np.indices((len(problems), folds)).reshape(2, -1)
    training = problems[each].replace(group=problems.group[each] * folds + fold)
    count, length = counts[training.person], training.length
    forward = count == 1
    training = training.replace(
        held_out=np.where(forward, NO_FOLD, fold),
        length=np.where(forward, np.maximum(length * (fold + 1) // (folds + 1), 1), length),
    )
    training = training[forward | (fold < count)]
    _require_every_condition(fit, training[training.option == 0], objective.folds)
    best = fit.search(objective, training)[0].best()

    seen, length = best.problems, study.lengths[best.problems.person]
    further = np.maximum(length * (seen.group % folds + 2) // (folds + 1), 1)
    forward = seen.held_out == NO_FOLD
    whole = seen.replace(
        held_out=0 * seen.group + NO_FOLD, length=np.where(forward, further, length)
    )
    with_them, without = (objective.losses(best.points[:, None], x)[:, 0] for x in (whole, seen))

    place = np.arange(len(scored)) - study.starts[study.person]
    first = np.where(counts == 1, np.maximum(study.lengths // (folds + 1), 1), 0)
    trials = np.bincount(
        study.person[scored & (place >= first[study.person])], minlength=len(counts)
    )
    nll = pd.Series(with_them - without).groupby(seen.person).sum(skipna=False)
    return study.counts[["participant"]].assign(held_out_nll=nll, held_out_trials=trials)


def _dealing_order(fit: Fit) -> pd.Series:
    """Number each person's blocks from 1, those of one kind in a row; give that for each step."""
    study, scored = fit.study, ~fit.study.history.skipped
    conditions = 0 * study.block if fit.space.condition is None else fit.space.condition
    by_block = pd.Series(conditions[scored]).groupby(study.block[scored])
    kinds = by_block.apply(lambda met: str(np.unique(met).tolist()))
    ranks = pd.Series(np.unique(kinds, return_inverse=True)[1], kinds.index).rank(method="first")
    by_step = pd.Series(study.block).map(ranks).where(scored)
    return by_step.groupby(study.person).rank(method="dense")


def _require_every_condition(fit: Fit, training: Problems, folds: Array) -> None:
    """Refuse to score a parameter that no trial of the training fold could inform."""
    study, space, starts, lengths = fit.study, fit.space, fit.study.starts, fit.study.lengths
    for parameter in space.ranged + space.listed:
        if parameter.applies is None:
            continue
        met = parameter.applies[space.condition] & ~study.history.skipped
        for person, length, held_out in zip(
            training.person, training.length, training.held_out, strict=True
        ):
            own, seen = (
                slice(starts[person], starts[person] + n) for n in (lengths[person], length)
            )
            if met[own].any() and not (met[seen] & (folds[seen] != held_out)).any():
                raise ValueError(
                    f"participant {study.counts['participant'].tolist()[person]!r} has a fold with "
                    f"no trial to fit {parameter.name} to; it needs two blocks in each condition"
                )
