"""Experiments by name."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from jaxrl_struct.core.names import require_known
from jaxrl_struct.experiments import (
    bacon2017,
    bacon2017_deep,
    battaglia2016,
    clustered_options,
    collins2012,
    collins2013,
    collins2016,
    denil2017,
    diuk2008,
    entailment,
    florensa2018,
    frank_badre2012,
    franklin2018,
    franklin2018_information,
    franklin2018_rooms,
    franklin2020,
    garnelo2016,
    graves2014,
    graves2016,
    hammond2006,
    harb2018,
    jaskir2023,
    kansky2017,
    kulkarni2016,
    kulkarni2016_deep,
    langford,
    machado2017,
    mikolov2015,
    minatar,
    raposo2017,
    reed2016,
    ribas_fernandes2011,
    rusu2016,
    santoro2017,
    schultz1997,
    shahriari2016,
    silver2017,
    singh2004,
    solway2014,
    sukhbaatar2018,
    sukhbaatar2018_maze,
    sutton1999,
    usunier2017,
    werchan2016,
    zoph2017,
)
from jaxrl_struct.experiments.report import Report
from jaxrl_struct.running.describing import versions
from jaxrl_struct.running.storage import staged

EXPERIMENTS: dict[str, Callable[[bool], Report]] = {
    "schultz1997": schultz1997.run,
    "sutton1999": sutton1999.run,
    "singh2004": singh2004.run,
    "hammond2006": hammond2006.run,
    "diuk2008": diuk2008.run,
    "ribas-fernandes2011": ribas_fernandes2011.run,
    "collins2012": collins2012.run,
    "frank-badre2012": frank_badre2012.run,
    "collins2013": collins2013.run,
    "solway2014": solway2014.run,
    "graves2014": graves2014.run,
    "mikolov2015": mikolov2015.run,
    "reed2016": reed2016.run,
    "graves2016": graves2016.run,
    "collins2016": collins2016.run,
    "werchan2016": werchan2016.run,
    "kulkarni2016": kulkarni2016.run,
    "kulkarni2016-deep": kulkarni2016_deep.run,
    "battaglia2016": battaglia2016.run,
    "garnelo2016": garnelo2016.run,
    "rusu2016": rusu2016.run,
    "shahriari2016": shahriari2016.run,
    "zoph2017": zoph2017.run,
    "bacon2017": bacon2017.run,
    "bacon2017-deep": bacon2017_deep.run,
    "machado2017": machado2017.run,
    "silver2017": silver2017.run,
    "usunier2017": usunier2017.run,
    "usunier2017-rivals": usunier2017.run_rivals,
    "kansky2017": kansky2017.run,
    "raposo2017": raposo2017.run,
    "santoro2017": santoro2017.run,
    "santoro2017-pixels": santoro2017.run_pixels,
    "santoro2017-pixels-full": santoro2017.run_pixels_full,
    "conneau2017": entailment.run_infersent,
    "lin2017": entailment.run_attention,
    "denil2017": denil2017.run,
    "franklin2018": franklin2018.run,
    "florensa2018": florensa2018.run,
    "sukhbaatar2018": sukhbaatar2018.run,
    "sukhbaatar2018-maze": sukhbaatar2018_maze.run,
    "sukhbaatar2018-maze-full": sukhbaatar2018_maze.run_full,
    "harb2018": harb2018.run,
    "jaskir2023": jaskir2023.run,
    "franklin2018-rooms": franklin2018_rooms.run,
    "franklin2018-information": franklin2018_information.run,
    "franklin2020": franklin2020.run,
    "langford-hard-cases": langford.run,
    "clustered-options": clustered_options.run,
    "minatar": minatar.run,
}


def reproduce(name: str, out: str | os.PathLike[str] | None = None, quick: bool = False) -> Report:
    """Run an experiment and, given a folder `out`, write its claims, figures and runs there.

    `quick` makes a smoke run, too small to judge the claims.
    """
    require_known("experiment", name, EXPERIMENTS)
    if out is None:
        return EXPERIMENTS[name](quick)
    with staged(Path(out).expanduser()) as scratch:
        report = EXPERIMENTS[name](quick)
        report.write(scratch)
        about = {"experiment": name, "quick": bool(quick), "versions": versions()}
        (scratch / "run.json").write_text(json.dumps(about, indent=2) + "\n", encoding="utf-8")
    return report
