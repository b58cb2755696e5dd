"""The `fit` command."""

import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from rich.console import Console
from typer import Argument, Option

from jaxrl_struct.cli.values import agent_class, assignments, labels, value, values

_ROWS_SHOWN = 60


def fit(
    agent: Annotated[str, Argument(help="A name from `list`, or FILE.py:CLASS for your own.")],
    trials: Annotated[Path, Argument(help="A CSV, TSV or xlsx file with a row for each trial.")],
    actions: Annotated[str, Option(help="Every possible choice, such as 1,2,3.")],
    out: Annotated[
        Path | None, Option(help="The .csv, .tsv or .xlsx file for the estimates.")
    ] = None,
    regressors: Annotated[Path | None, Option(help="Another, for trial-wise signals.")] = None,
    errors: Annotated[Path | None, Option(help="Another, for standard errors.")] = None,
    column: Annotated[
        list[str] | None, Option(help="ROLE=NAME[,NAME]; no NAME if absent; repeatable.")
    ] = None,
    offered: Annotated[str | None, Option(help="COLUMN,COLUMN or KEY=COLUMN,KEY=COLUMN.")] = None,
    phases: Annotated[str | None, Option(help="The labels of the phase column, in order.")] = None,
    missed: Annotated[str, Option(help="Codes of a miss, besides -1 and an empty cell.")] = "",
    min_rt: Annotated[
        float | None, Option(help="Drop trials this fast or faster, in rt's unit.")
    ] = None,
    max_rt: Annotated[float | None, Option(help="Drop trials slower than this.")] = None,
    time_passes: Annotated[
        bool, Option("--time-passes", help="Let memory fade on dropped trials.")
    ] = False,
    fixed: Annotated[
        list[str] | None, Option("--set", help="FIELD=VALUE, held fixed; repeatable.")
    ] = None,
    free: Annotated[
        list[str] | None, Option(help="FIELD=LOW:HIGH or FIELD=VALUE,VALUE,...; repeatable.")
    ] = None,
    tie: Annotated[list[str] | None, Option(help="FIELD=OTHER_FIELD; repeatable.")] = None,
    by: Annotated[
        list[str] | None, Option(help="FIELD=COLUMN, to split by condition; repeatable.")
    ] = None,
    hierarchical: Annotated[
        bool, Option("--hierarchical", help="Use an empirical group prior.")
    ] = False,
    search: Annotated[str | None, Option(help="descent or evolution.  [default: by model]")] = None,
    starts: Annotated[
        int | None, Option(help="Searches for each combination of listed values.")
    ] = None,
    seed: Annotated[int, Option(help="For the starts.")] = 0,
) -> None:
    """Fit a model to each participant's choices, and print or save the estimates."""
    from jaxrl_struct import fitting
    from jaxrl_struct.fitting.writing import require_table_name
    from jaxrl_struct.running.storage import staged_file

    makers: Any = (lambda x: x.table, fitting.regressors, fitting.standard_errors)
    outputs = [pair for pair in zip((out, regressors, errors), makers, strict=True) if pair[0]]
    files = [trials, *(path for path, _ in outputs if path)]
    if len({file.expanduser().resolve() for file in files}) < len(files):
        raise ValueError("the trials and each output need a file of their own")
    if hierarchical and errors:
        raise ValueError("--errors is for separate fits; leave out --hierarchical")
    for file in files[1:]:
        require_table_name(file)

    with ExitStack() as stack:
        scratches = [stack.enter_context(staged_file(file)) for file in files[1:]]
        notes = stack.enter_context(warnings.catch_warnings(record=True))
        stack.enter_context(Console(stderr=True).status("Compiling and fitting"))
        result = (fitting.fit_hierarchical if hierarchical else fitting.fit)(
            agent_class(agent)(),
            trials,
            actions=labels(actions),
            columns=assignments("--column", column, labels),
            offered=_offered(offered),
            phases=phases and labels(phases),
            missed=labels(missed),
            min_rt=min_rt,
            max_rt=max_rt,
            time_passes=time_passes,
            fixed=assignments("--set", fixed, value),
            free=assignments("--free", free, _searched) or None,
            tied=assignments("--tie", tie, str.strip),
            by=assignments("--by", by, str.strip),
            search=search,
            starts=starts,
            seed=seed,
        )
        for scratch, (_, make) in zip(scratches, outputs, strict=True):
            fitting.write_table(make(result), scratch)
    print(result.study.table)
    print(
        result.table.to_string(
            index=False, float_format="{:.5g}".format, max_rows=_ROWS_SHOWN if out else None
        )
    )
    if isinstance(result, fitting.HierarchicalFit):
        print(result.group.to_string(float_format="{:.3g}".format))
    for note in notes:
        print(f"Note: {note.message}")
    print(
        f"Wrote {', '.join(map(str, files[1:]))}"
        if outputs
        else "Nothing saved; --out FILE keeps the estimates"
    )


def _offered(text: str | None) -> Any:
    entries = labels(text or "")
    return assignments("--offered", entries, str.strip) if "=" in (text or "") else entries


def _searched(text: str) -> Any:
    return tuple(map(value, text.split(":"))) if ":" in text else values(text)
