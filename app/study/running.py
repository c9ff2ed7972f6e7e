"""`run_study`: solves each distinct point once, keeps it, and writes the table and the report."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tilesat import cache
from tilesat.arguments import given_options
from tilesat.display.text import counted
from tilesat.options import Options
from tilesat.parallel import ordered_map
from tilesat.records import BadRecord, Record
from tilesat.report.findings import findings
from tilesat.report.page import page
from tilesat.study.answers import Answer, answer, question_of, refusal, still_holds
from tilesat.study.cluster import cluster_map
from tilesat.study.definition import Study, read_study
from tilesat.study.folder import Folder, opened
from tilesat.study.keys import answer_key
from tilesat.study.points import Point, points
from tilesat.study.results import REPORT, RESULTS, PointResult, StudyResult, csv_text, sweep_of

Watcher = Callable[[Iterable[PointResult], int], Iterable[PointResult]]
"""Gets the results as they come, and their number, and passes them on."""


def run_study(
    study: Study | str | Path,
    out: str | Path,
    *,
    jobs: int | None = 1,
    scheduler: str | None = None,
    watch: Watcher = lambda results, _: results,
    **options: Any,
) -> StudyResult:
    """Run a study, or resume it, and write results.csv and report.html into `out`.

    `jobs` is the number of processes (None: one per core); `scheduler` is the address of a Dask
    scheduler to use instead. `options` are the fields of `Options`.
    """
    if not isinstance(study, Study):
        study = read_study(study)
    chosen = given_options({"objective": study.objective, **options})
    with opened(Path(out)) as folder:
        plan = _Plan(list(points(study)), chosen, folder)
        with closing(_answers(list(plan.questions.values()), chosen, jobs, scheduler)) as answers:
            results = list(watch(plan.results(answers), len(plan.points)))
        sweep = sweep_of(study.axes, results)
        found = findings(sweep)
        found.remarks.extend(plan.remarks())
        report = page(sweep, study.title, found)
        earlier = folder.publish({RESULTS: csv_text(results), REPORT: report})
    return StudyResult(results, sweep, len(plan.questions), folder.path, earlier, found)


class _Plan:
    """The points of a study, the answers at hand, and the questions that are still open."""

    def __init__(self, planned: Sequence[Point], options: Options, folder: Folder) -> None:
        self.points = planned
        self.questions: dict[str, Record] = {}
        self._answers: dict[str, Answer] = {}
        self._options = options
        self._folder = folder
        self._inherited = self._outdated = 0
        self._keys = [self._ask(point.record) for point in planned]

    def _ask(self, record: Record | BadRecord) -> str:
        if isinstance(record, BadRecord):
            key = repr(record)
            self._answers[key] = refusal(record)
            return key
        question = question_of(record)
        key = answer_key(question, self._options, self._folder.versions[0])
        if key not in self._answers and key not in self.questions:
            if kept := self._folder.kept(key) or self._inherit(question):
                self._answers[key] = kept
            else:
                self.questions[key] = question
        return key

    def _inherit(self, question: Record) -> Answer | None:
        """Another version's answer, unless this model would cost it differently."""
        keys = (answer_key(question, self._options, other) for other in self._folder.versions[1:])
        found = list(filter(None, map(self._folder.kept, keys)))
        holding = next((each for each in found if still_holds(question, each)), None)
        self._inherited += holding is not None
        self._outdated += holding is None and bool(found)
        return holding

    def remarks(self) -> Iterator[str]:
        if self._inherited:
            yield (
                f"Reused {counted(self._inherited, 'answer')} from another version of tilesat, "
                "with the costs checked but not the proof; a new folder proves all afresh."
            )
        if self._outdated:
            yield (
                f"Solved {counted(self._outdated, 'problem')} again, "
                "since the model has changed what the stored answer said."
            )

    def results(self, answers: Iterator[Answer]) -> Iterator[PointResult]:
        """`answers` are those to `questions`, which stand in the order of their first point."""
        for point, key in zip(self.points, self._keys, strict=True):
            if key not in self._answers:
                self._answers[key] = next(answers)
                self._folder.keep(key, self._answers[key])
            yield PointResult(point, self._answers[key])


def _answers(
    questions: Sequence[Record], options: Options, jobs: int | None, scheduler: str | None
) -> Generator[Answer, None, None]:
    if scheduler is not None:
        # The cache is a folder of this machine, which the workers need not be.
        job = partial(answer, options=replace(options, cache=None))
        yield from cluster_map(job, questions, scheduler)
    else:
        if options.cache is not None and jobs != 1:
            cache.probe(options.cache)
        job = partial(answer, options=options)
        yield from ordered_map(job, questions, jobs)
