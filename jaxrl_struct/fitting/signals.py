"""A model's trial-wise signals, lined up with the rows that were recorded."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxrl_struct.fitting.model import Estimates, estimates_of
from jaxrl_struct.fitting.parameters import Space
from jaxrl_struct.fitting.study import Study
from jaxrl_struct.running.adapted_agent import with_fields
from jaxrl_struct.running.contracts import traceable
from jaxrl_struct.running.failures import FailedRunsError
from jaxrl_struct.running.walking import Choosing, walk


def regressors(
    model: Any, trials: Any = None, *, group: bool = False, **reading: Any
) -> pd.DataFrame:
    """Return the `log_likelihood` and every signal, with a row for each row of the input.

    Signals are from before each trial's update. They are NaN on dropped trials, as those named
    `*_error` are without feedback. A signal with several entries has a column for each, and
    `probability[a]` is that of choosing action a.

    Args:
        model: An agent, or a fit, which gives each participant their own estimates.
        trials: As for `fit`. A fit has its own, unless you give others.
        group: Give everybody the group's values of the fit.
    """
    estimates, study, space = estimates_of(model, trials, **reading)
    table = study.needs_table("regressors")
    results, kept = walked(estimates, study, space, group), table.kept[table.order]
    chances = dict(zip(table.choices.actions, np.exp(results.pop("policy")).T, strict=True))
    columns = {"log_likelihood": results.pop("log_likelihood")}
    for name, values in results.items():
        shown = study.history.steps.feedback | (not name.endswith("_error"))
        for entry in np.ndindex(values.shape[1:]):
            label = f"{name}[{','.join(map(str, entry))}]" if entry else name
            columns[label] = np.where(shown, values[:, *entry], np.nan)
    columns |= {f"probability[{action}]": chance for action, chance in chances.items()}
    signals = pd.DataFrame(columns, table.order, dtype=float)[kept].reindex(range(len(table.kept)))
    roles = [
        role for role in ("participant", "block", "phase", "trial") if role in table.columns.used
    ]
    names = dict.fromkeys(x.cells.name for role in roles for x in table.columns.playing(role))
    ids = table.frame[[name for name in names if name in table.frame and name not in signals]]
    return pd.concat([ids.reset_index(drop=True), signals], axis=1).set_axis(table.frame.index)


def walked(
    estimates: Estimates, study: Study, space: Space, group: bool, choosing: Choosing | None = None
) -> dict[str, NDArray[Any]]:
    """Return the results of every step, under each participant's estimates."""
    people, needed = study.counts["participant"], np.asarray(study.counts["trials"]) > 0
    values, option = estimates.located(space, people, group, needed)
    fields, merged = space.fields(values, option), {}
    steps = study.history, space.condition, study.person
    for statics, options in space.by_statics:
        if (mine := np.isin(option[study.person], options)).any():
            with traceable(type(space.agent).__name__):
                results = walk(with_fields(study.agent, statics), fields, *steps, choosing)
            for name, new in jax.device_get(results).items():
                merged.setdefault(name, np.array(new))[mine] = new[mine]
    for step in np.argwhere(np.isnan(merged["log_likelihood"]))[:1, 0]:
        who = study.counts["participant"].tolist()[study.person[step]]
        raise FailedRunsError(
            f"the log-likelihood of participant {who!r} is NaN; a state may overflow"
        )
    return merged
