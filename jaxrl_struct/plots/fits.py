"""Pictures of the tables that `jrs.fitting` returns."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxrl_struct.core.names import require_known


def estimates(table: pd.DataFrame, parameter: str, ax: Axes | None = None) -> Axes:
    """Draw one parameter's estimates in order of size, with the intervals that are valid.

    `table` is from `standard_errors` or `profile_intervals`, or is a fit's own.
    """
    ax = ax or plt.gca()
    if "parameter" in table:
        require_known("parameter", parameter, table["parameter"].unique())
        rows = table[table["parameter"] == parameter]
    else:
        require_known("parameter", parameter, map(str, table.columns))
        rows = pd.DataFrame({"estimate": table[parameter]})
    rows = rows.dropna(subset="estimate").sort_values("estimate", ignore_index=True)  # type: ignore[call-overload]
    valid, places = np.asarray(rows.get("valid", [True] * len(rows)), bool), 1 + rows.index
    if "low" in rows:
        ax.vlines(places[valid], rows["low"][valid], rows["high"][valid], color="C0", alpha=0.5)
    ax.plot(places[valid], rows["estimate"][valid], "o", ms=4)
    if not valid.all():
        ax.plot(
            places[~valid], rows["estimate"][~valid], "x", color="C3", label="no valid interval"
        )
        ax.legend(frameon=False, loc="upper left")
    ax.set(xlabel="participants, in order", ylabel=_plain(parameter))
    return ax


def comparison(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw each model's frequency and protected exceedance probability, from `compare`."""
    ax, places = ax or plt.gca(), np.arange(len(table))
    for offset, column in ((-0.2, "frequency"), (0.2, "protected_exceedance")):
        ax.bar_label(ax.bar(places + offset, table[column], 0.38, label=_plain(column)), fmt="%.2f")
    ax.set_xticks(places, map(_plain, table.index))
    ax.set(ylim=(0, 1.25), yticks=np.linspace(0, 1, 6))
    ax.legend(frameon=False, ncols=2, loc="upper center")
    return ax


def recovered(
    recovery: Any, parameter: str, model: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw fitted against true values, from `recover`; by default for the first model with them."""
    ax, rows = ax or plt.gca(), recovery.table
    require_known("parameter", parameter, rows["parameter"].unique())
    rows = rows[rows["parameter"] == parameter]
    model = rows["model"].iloc[0] if model is None else model
    require_known("model", model, rows["model"].unique())
    rows = rows[rows["model"] == model]
    ax.plot(rows["true"], rows["fitted"], "o", ms=4, alpha=0.7)
    ax.axline((rows["true"].min(),) * 2, slope=1, color="black", ls=":")
    rank = recovery.correlations[model, parameter]
    ax.set(
        xlabel="true", ylabel="fitted", title=f"{_plain(parameter)}: rank correlation {rank:.2f}"
    )
    return ax


def matrix(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a recovery's `confusion` or `inversion`, or one model's `trade_offs`."""
    ax, table = ax or plt.gca(), table.dropna(axis=1, how="all")
    ax.imshow(table, cmap="RdBu", vmin=-1, vmax=1)
    for (row, column), value in np.ndenumerate(table.to_numpy(float)):
        colour = "white" if abs(value) > 0.6 else "black"
        ax.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
    ax.set_xticks(range(table.shape[1]), map(_plain, table.columns), rotation=30, ha="right")
    ax.set_yticks(range(len(table)), map(_plain, table.index))
    ax.set(xlabel=_plain(table.columns.name), ylabel=_plain(table.index.name))
    return ax


def predictions(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw a `predictive_check`: people as dots, the model as a line with its 95% band.

    The summary's last index level runs along x, and any others get a colour each.
    """
    ax, outer = ax or plt.gca(), list(range(table.index.nlevels - 1))
    groups = table.groupby(level=outer if len(outer) > 1 else 0) if outer else [("model", table)]
    for label, rows in groups:
        along = rows.index.get_level_values(-1)
        along = along if pd.api.types.is_numeric_dtype(along) else list(map(_plain, along))
        (line,) = ax.plot(along, rows["predicted"], ".-", ms=3, label=_plain(label))
        ax.fill_between(along, rows["low"], rows["high"], color=line.get_color(), alpha=0.25, lw=0)
        ax.plot(along, rows["observed"], "o", color=line.get_color(), mec="black")
    ax.plot([], [], "o", color="white", mec="black", label="people")
    ax.legend(frameon=False, title=", ".join(map(_plain, table.index.names[:-1])) or None)
    ax.set(xlabel=_plain(table.index.names[-1]))
    return ax


def _plain(name: object) -> str:
    """Return a label as words, with no dollar sign taken for mathematics."""
    return "" if name is None else str(name).replace("_", " ").replace("$", r"\$")
