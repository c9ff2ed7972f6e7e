"""`tilesat study`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tilesat.cli import chip_flags, solving
from tilesat.cli.main import BAD_INPUT, FINDING, INTERRUPTED, OK, complain
from tilesat.cli.running import print_json, with_progress
from tilesat.display.text import console
from tilesat.formats.chipfile import load_chip
from tilesat.scenarios import studies
from tilesat.study.definition import CHIP_PREFIX, Study, read_study
from tilesat.study.results import REPORT, RESULTS, PointResult
from tilesat.study.running import run_study
from tilesat.study.view import study_view

_STATUS = {"invalid": BAD_INPUT, "infeasible": FINDING}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "study", metavar="FILE.toml", help=f"a study file, or one of: {', '.join(studies())}"
    )
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="where results are kept; the same command resumes from there",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON line per point")
    parser.add_argument("--training", action="store_true", help="add both gradients of each layer")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    chip_flags.add_arguments(parser)
    solving.add_arguments(parser, jobs=None)
    parser.set_defaults(objective=None)


def run(arguments: Namespace) -> int:
    study = _with_flags(read_study(arguments.study), arguments)
    arguments.objective = arguments.objective or study.objective
    try:
        result = run_study(
            study,
            arguments.out,
            jobs=arguments.jobs,
            scheduler=arguments.scheduler,
            watch=partial(_watch, as_json=arguments.json),
            **vars(solving.options(arguments)),
        )
    except KeyboardInterrupt:
        complain("interrupted; finished points are kept, and the same command resumes")
        return INTERRUPTED
    if not arguments.json:
        console().print(study_view(result))
    if result.earlier:
        complain(f"moved the previous {RESULTS} and {REPORT} to {result.earlier}")
    complain(f"wrote {result.folder / RESULTS} and {result.folder / REPORT}")
    return max(_STATUS.get(point.status, OK) for point in result.points)


def _with_flags(study: Study, arguments: Namespace) -> Study:
    parameters = chip_flags.changes(arguments)
    fixed: dict[str, Any] = {CHIP_PREFIX + name: value for name, value in parameters.items()}
    if soc := arguments.soc:
        load_chip(soc)  # A misspelt chip is one error, not one for each point.
        fixed["soc"] = str(Path(soc).absolute()) if Path(soc).is_file() else soc
    return replace(
        study, fixed={**study.fixed, **fixed}, training=study.training or arguments.training
    )


def _watch(results: Iterable[PointResult], total: int, as_json: bool) -> Iterator[PointResult]:
    for result in with_progress(results, total, "solving", as_json):
        if as_json:
            print_json(result.to_json())
        yield result
