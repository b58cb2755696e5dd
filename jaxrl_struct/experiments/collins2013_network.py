"""The network of Collins & Frank (2013): transfer, switch costs, and how C-TS mimics it."""

import itertools

import jax
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy import stats

from jaxrl_struct import agents
from jaxrl_struct.envs import make
from jaxrl_struct.experiments.collins2013_scores import (
    DIRECTION,
    PAPER,
    error_kinds,
    transfer_scores,
)
from jaxrl_struct.experiments.report import OURS, Claim, Report, matches, mean_is_positive
from jaxrl_struct.experiments.trial_scores import (
    SCORED,
    by_score,
    mean_of,
    regressions,
    summary,
    whole_task,
)
from jaxrl_struct.running import History, replay

TRAINING, TEST, SETTLED = 160, 80, 40
SCORES = ("transfer", "C3_reuses_stripe", "fitted_log2_concentration")
BY_SPARSENESS = {  # the means of those scores, and then their standard errors
    0.0: ((0.3066, 0.74, 1.9625), (0.0086, 0.0139, 0.2322)),
    0.1: ((0.2987, 0.72, 1.4875), (0.0086, 0.0142, 0.1949)),
    0.2: ((0.2208, 0.588, 2.7), (0.0094, 0.0156, 0.2416)),
    0.3: ((0.1474, 0.475, 3.0625), (0.0097, 0.0158, 0.2362)),
    0.5: ((0.0353, 0.146, 4.6875), (0.0091, 0.0112, 0.1954)),
    1.0: ((0.0029, 0.0, 5.275), (0.0094, 0.0, 0.1581)),
}
DIFFUSE = {
    "context_switch_time": (2.9376, 0.0403),
    "stimulus_switch_time": (0.126, 0.0413),
    "context_switch_errors": (0.0311, 0.0019),
    "switch_context_neglected": (0.0361, 0.001),
    "switch_stimulus_neglected": (0.0233, 0.0007),
    "C4_takes_unused_stripe": (0.3805, 0.0109),
}
FITTED_NETWORKS = 80
CANDIDATES = np.array(list(itertools.product(2.0 ** np.arange(-1, 7), (3, 5, 8, 12), (0.3, 1, 3))))
"""The values of α, β and n₀ among which C-TS is fitted."""


def run(quick: bool = False) -> Report:
    """Return the network's part of `collins2013`."""
    task = make("TwoPhaseTransfer", trials=(TRAINING, TEST))
    record = *SCORED, *History.signals(*task), "stripe", "reaction_time"
    agent, grid = agents.CorticostriatalNetwork(), {"sparseness": list(BY_SPARSENESS)}
    runs = whole_task(agent, task, 32 if quick else 2000, record, grid=grid)
    fitted = runs.isel(seed=slice(4 if quick else FITTED_NETWORKS))
    concentrations = fitted["failed"].copy(data=_fitted_concentrations(History.of(fitted, *task)))
    scores = summary(runs, transfer_scores(runs) | _stripes(runs) | _switches(runs))
    scores["fitted_log2_concentration"] = np.log2(concentrations).reindex(seed=runs["seed"])  # type: ignore[attr-defined]
    return Report(_claims(scores), {"network": _figure(scores)}, {"network": scores})


def _fitted_concentrations(history: History) -> np.ndarray:
    def score(values: jax.Array) -> jax.Array:
        model = agents.CTS(
            concentration=values[0],
            inverse_temperature=values[1],
            prior_strength=values[2],
            lapse=0.05,
            forgetting=0.0,
        )
        return replay(model, history)["log_likelihood"].sum(-1)

    return CANDIDATES[np.argmax(jax.lax.map(score, CANDIDATES), axis=0), 0]


def _stripes(runs: xr.Dataset) -> dict[str, xr.DataArray]:
    """Compare the contexts' stripes: each one's commonest late in its phase."""

    def usual(context: int, end: int) -> xr.DataArray:
        late = runs.isel(time=slice(end - SETTLED, end))
        stripes = xr.DataArray(np.arange(4), dims="candidate")
        votes = ((late["stripe"] == stripes) & (late["context"] == context)).sum("time")
        return votes.argmax("candidate")  # type: ignore[return-value]

    c1, c2, c3, c4 = map(usual, range(4), [TRAINING] * 2 + [TRAINING + TEST] * 2, strict=True)
    return {
        "C3_reuses_stripe": 1.0 * (c3 == c1),
        "C4_takes_unused_stripe": 1.0 * ((c4 != c1) & (c4 != c2)),
    }


def _switches(runs: xr.Dataset) -> dict[str, xr.DataArray]:
    """Return switch costs late in training, each averaged over stay and switch of the other."""
    late = runs.isel(time=slice(TRAINING - SETTLED - 1, TRAINING))
    context, stimulus = (late[name].diff("time") != 0 for name in ("context", "stimulus"))
    late = late.isel(time=slice(1, None))
    time, correct = late["reaction_time"], late["correct"]

    def cost(
        values: xr.DataArray, trials: xr.DataArray | bool, switch: xr.DataArray, other: xr.DataArray
    ) -> xr.DataArray:
        held, changed = (
            mean_of(values, kind & switch & trials) - mean_of(values, kind & ~switch & trials)
            for kind in (~other, other)
        )
        return (held + changed) / 2

    scores = {
        "context_switch_time": cost(time, correct, context, stimulus),
        "stimulus_switch_time": cost(time, correct, stimulus, context),
        "context_switch_errors": cost(~correct, True, context, stimulus),
    }
    for kind, trials in error_kinds(late).items():
        scores[f"switch_{kind}"] = mean_of(trials, context)
        scores[f"switch_{kind}_time"] = mean_of(time, trials & context)
    return scores


def _claims(scores: xr.Dataset) -> list[Claim]:
    claims, diffuse = [], scores.sel(sparseness=0.0)
    for sparseness, (means, errors) in BY_SPARSENESS.items():
        references = by_score(SCORES, means, errors)
        claims += regressions(
            f"Network, σ = {sparseness:g}", scores.sel(sparseness=sparseness), references
        )
    fitted = scores["fitted_log2_concentration"].dropna("seed").to_series()
    rank: float = stats.spearmanr(fitted.index.get_level_values("sparseness"), fitted).statistic  # type: ignore[attr-defined]
    reuse, unused = (
        float(diffuse[x].mean()) for x in ("C3_reuses_stripe", "C4_takes_unused_stripe")
    )
    slower = (
        diffuse["switch_stimulus_neglected_time"] - diffuse["switch_context_neglected_time"]
    ).dropna("seed")
    commoner = diffuse["switch_stimulus_neglected"] - diffuse["switch_context_neglected"]
    return [
        *claims,
        *regressions("Network, σ = 0", diffuse, DIFFUSE),
        matches("Network: rank correlation of σ and fitted α (±0.15)", OURS, 0.547, rank, 0.15),
        Claim(
            "Network: sparser wiring is fitted by a larger α",
            PAPER,
            0.76,
            float(rank),
            bool(rank > 0.2),
        ),
        Claim("Network: over 70% reuse C1's stripe for C3", PAPER, 0.7, reuse, reuse > 0.7),
        mean_is_positive(
            "Network: a context switch slows responses",
            DIRECTION,
            diffuse["context_switch_time"].dropna("seed"),
            2.9376,
        ),
        mean_is_positive(
            "Network: a context switch causes errors",
            DIRECTION,
            diffuse["context_switch_errors"].dropna("seed"),
            0.0311,
        ),
        mean_is_positive(
            "Network: neglecting the context is the faster error", DIRECTION, slower, 6.09
        ),
        mean_is_positive(
            "Network: after a switch, neglecting the stimulus is the commoner error",
            DIRECTION,
            commoner,
            -0.0128,
            expected=False,
        ),
        Claim(
            "Network: about 90% take an unused stripe for C4 (±0.1)",
            PAPER,
            0.9,
            unused,
            abs(unused - 0.9) <= 0.1,
            False,
        ),
    ]


def _figure(scores: xr.Dataset) -> Figure:
    figure = Figure(figsize=(11, 8), layout="constrained")
    transfer, fitted, costs, errors = figure.subplots(2, 2).flat
    means, sparseness = scores.mean("seed"), scores["sparseness"]
    labels = {
        "transfer": "accuracy in C3 − C4",
        "C3_reuses_stripe": "C3 reuses C1's stripe",
        "C4_takes_unused_stripe": "C4 takes an unused stripe",
    }
    for name, label in labels.items():
        transfer.plot(sparseness, means[name], "o-", label=label)
    for colour, kind, share in (("C1", "reuse", 0.7), ("C2", "unused", 0.9)):
        transfer.plot(0, share, "*", color=colour, ms=14, mec="black", label=f"published {kind}")
    transfer.set(title="Diffuse wiring gives transfer", xlabel="sparseness σ", ylabel="share")
    transfer.legend(frameon=False)
    alpha = scores["fitted_log2_concentration"]
    margin = 1.96 * alpha.std("seed") / np.sqrt(alpha.count("seed"))
    fitted.errorbar(sparseness, alpha.mean("seed"), margin, fmt="o-", capsize=3)
    fitted.set(title="C-TS fitted to each network", xlabel="sparseness σ", ylabel="log₂ α")
    diffuse, dimensions = means.sel(sparseness=0.0), ("context", "stimulus")
    costs.bar(
        [f"{x} switch" for x in dimensions], [diffuse[f"{x}_switch_time"] for x in dimensions]
    )
    costs.set(title="Switch costs of correct responses, σ = 0", ylabel="extra cycles")
    bars = errors.bar(
        [f"{x} neglected" for x in dimensions],
        [diffuse[f"switch_{x}_neglected_time"] for x in dimensions],
    )
    errors.bar_label(
        bars, [f"{diffuse[f'switch_{x}_neglected']:.1%} of trials" for x in dimensions]
    )
    errors.set(title="Errors after a context switch, σ = 0", ylabel="reaction time, cycles")
    errors.margins(y=0.1)
    return figure
