"""Zoph & Le (2017), Neural architecture search with reinforcement learning, at a small scale.

The paper trains 12,800 children on 800 GPUs. The task and the targets here are ours, and none of
its scores is reproduced.
"""

from typing import Any

import jax
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrl_struct import plots
from jaxrl_struct.experiments.report import TARGET, Claim, Report
from jaxrl_struct.tuning import Controller, OneOf, RandomSearch, Recall, cell_space, scores, tune

ROUNDS, BATCH, SEARCHES = 30, 16, 3
STRATEGIES = {"controller": Controller(), "random": RandomSearch()}
HIDDEN = (2, 0, 3, 3, 1, 0, 2, 1, 3, 0)
LAST, TOP, LEAD, MATCHED = 100, 5, 0.1, 0.9


def share_matched(_: Any, string: dict[str, Any]) -> Any:
    """The share of a hidden string's symbols that a trial has right."""
    return sum(string[f"symbol_{i}"] == symbol for i, symbol in enumerate(HIDDEN)) / len(HIDDEN)


def run(quick: bool = False) -> Report:
    """An RL controller searches for recurrent cells, against random search (Zoph & Le 2017)."""
    sizes = (2, 1) if quick else (ROUNDS, SEARCHES)
    symbols = {f"symbol_{i}": OneOf(range(4)) for i in range(len(HIDDEN))}
    string = _searched(share_matched, symbols, ROUNDS, sizes[1])
    cells = _searched(Recall(updates=5) if quick else Recall(), cell_space(), *sizes)
    matched = float(string["last"].sel(strategy="controller").mean())
    (ours, theirs), tops = (
        cells["last"].mean("seed").values.tolist(),
        cells["top"].mean("seed").values.tolist(),
    )
    claims = [
        Claim(
            "hidden string: the last 100 trials match, at least",
            TARGET,
            MATCHED,
            matched,
            matched >= MATCHED,
        ),
        Claim(
            "cells: the last 100 children beat random search's by",
            TARGET,
            LEAD,
            ours - theirs,
            ours - theirs >= LEAD,
        ),
        Claim(
            "cells: the best five, trained again, are at least as good as random search's",
            "Zoph & Le 2017, on Penn Treebank",
            tops[1],
            tops[0],
            tops[0] >= tops[1],
            expected=False,  # in so small a space both find cells that recall almost always
        ),
    ]
    return Report(claims, {"zoph2017": _figure(string, cells)}, {"string": string, "cells": cells})


def _searched(objective: Any, space: Any, rounds: int, searches: int) -> xr.Dataset:
    """A child that diverged counts as answering nothing right."""
    curves, tops = [], []
    for strategy in STRATEGIES.values():
        for seed in range(searches):
            trials = tune(
                jax.random.key(seed), objective, space, strategy, rounds, BATCH, progress=False
            ).trials
            best = trials.sort_values("score", ascending=False, kind="stable").drop_duplicates(
                list(space)
            )
            again = scores(objective, space, best.head(TOP).to_dict("records"), BATCH)  # type: ignore
            curves.append(trials["score"].fillna(0))
            tops.append(np.nan_to_num(again).mean())
    curves = np.reshape(curves, (len(STRATEGIES), searches, -1))
    dims = "strategy", "seed"
    variables = {
        "score": ((*dims, "round"), curves.reshape(*curves.shape[:2], rounds, BATCH).mean(-1)),
        "last": (dims, curves[..., -LAST:].mean(-1)),
        "top": (dims, np.reshape(tops, curves.shape[:2])),
    }
    coords = {"strategy": list(STRATEGIES), "seed": np.arange(searches), "round": np.arange(rounds)}
    return xr.Dataset(variables, coords)


def _figure(string: xr.Dataset, cells: xr.Dataset) -> Figure:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = {
        "A hidden string": (string, "share matched"),
        "Cells that recall": (cells, "accuracy"),
    }
    for ax, (title, (runs, label)) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        plots.curves({name: runs["score"].sel(strategy=name, drop=True) for name in STRATEGIES}, ax)
        ax.set(title=title, ylabel=f"mean {label} of a round", ylim=(0, 1.02))
    return figure
