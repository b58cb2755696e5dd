"""What is known about each participant, as a design matrix."""

from typing import Any

import numpy as np
import pandas as pd

from jaxrl_struct.fitting.reading.cells import Column, is_empty, label_of, text_of
from jaxrl_struct.fitting.reading.columns import Columns
from jaxrl_struct.fitting.study import Study


def design_matrix(study: Study, covariates: Any) -> pd.DataFrame:
    """Return ones, then centred numbers, and for labels a column for each but the first sorted."""
    if isinstance(covariates, pd.DataFrame):
        given = Columns(covariates.reset_index() if covariates.index.name else covariates, {})
        ids, known = given.one("participant", "covariates"), study.counts["participant"]
        person = pd.Index(known.map(text_of)).get_indexer(pd.Index(ids.each(text_of)))
        for missing in known.iloc[np.setdiff1d(study.scored, person)]:
            raise ValueError(f"covariates has no row for participant {missing!r}")
        columns = [given.named(name) for name in given.frame.columns if str(name) != ids.name]
        rows = np.isin(person, study.scored)
    elif names := [covariates] if isinstance(covariates, str) else list(covariates):
        table = study.needs_table("covariates given by name")
        columns, person, rows = list(map(table.columns.named, names)), table.person, table.kept
    else:
        return pd.DataFrame({"mean": np.ones(len(study.counts))})

    terms = pd.concat([_terms(column, person, rows) for column in columns], axis=1)
    terms = (terms - terms.mean()).reindex(range(len(study.counts)), fill_value=0.0)
    if np.linalg.matrix_rank(terms / terms.std().clip(1e-300)) < max(terms.shape[1], len(columns)):
        raise ValueError(
            f"the covariates {[x.name for x in columns]} are constant, or follow from each other"
        )
    terms.insert(0, "mean", 1.0, allow_duplicates=True)
    return terms


def _terms(column: Column, person: Any, rows: Any) -> pd.DataFrame:
    column.refuse(
        rows
        & column.each(
            lambda cell: is_empty(text_of(cell)) and text_of(cell).casefold() != "none", bool
        ),
        "is no value of a covariate",
    )
    labels, numbers = column.labels(rows), column.parsed(rows)
    first = pd.Series(labels).where(rows).groupby(person).transform("first").to_numpy()
    column.refuse(rows & (labels != first), "differs from this participant's other rows")
    is_number = np.isfinite(numbers)
    if is_number[rows].mean() > 0.5:
        column.refuse(rows & ~is_number, "is not a number, as the others are")
        return pd.Series(numbers[rows], name=column.name).groupby(person[rows]).first().to_frame()
    levels = pd.Series(column.each(label_of)[rows]).groupby(person[rows]).first()
    return pd.get_dummies(levels, drop_first=True, dtype=float).rename(
        columns=f"{column.name}[{{}}]".format
    )
