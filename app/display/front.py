"""A Pareto front, as a table and in words."""

from rich.console import Group
from rich.text import Text

from tilesat.display.figures import table_of
from tilesat.display.text import duration, printable, size
from tilesat.pareto import MEASURE_TITLES, Front


def front_view(front: Front) -> Group:
    costed = [(str(number), point.costing) for number, point in enumerate(front.points, 1)]
    if front.points and front.fastest.baseline:
        costed.append((front.fastest.baseline.origin, front.fastest.baseline_costing))
    lines = [
        [
            name,
            f"{costing.cycles:,}",
            duration(costing.time_us),
            f"{costing.cycles / front.pairs[0][0]:.2f}x",
            size(costing.traffic),
            size(costing.measures["l1_bytes"]),
            str(costing.busy_cores),
        ]
        for name, costing in costed
        if costing
    ]
    titles = ("point", "cycles", "time", "of the fastest", "traffic", "L1 use", "busy cores")
    return Group(
        Text(printable(front.fastest.problem.label), "bold"),
        *([table_of(titles, lines)] if lines else []),
        *map(Text, front_sentences(front)),
    )


def front_sentences(front: Front) -> list[str]:
    if not front.points:
        return [front.fastest.advice]
    title = MEASURE_TITLES[front.against]
    (fewest_cycles, most), (most_cycles, least) = front.pairs[0], front.pairs[-1]
    time = duration(front.fastest.chip.microseconds(fewest_cycles))
    sentences = [f"The fastest tiling takes {time} of modelled time with {size(most)} of {title}."]
    if len(front.points) > 1:
        sentences.append(
            f"The front has {len(front.points)} tilings, down to {size(least)} "
            f"at {most_cycles / fewest_cycles:.2f}x the time."
        )
    elif front.complete:
        sentences.append(f"No tiling has less {title}, so there is nothing to trade.")
    if not front.complete:
        sentences.append(
            f"The search was cut short: tilings of {most_cycles:,} cycles or more may be missing."
            if front.fastest.status == "optimal"
            else "The search was cut short before even this tiling was proved the fastest."
        )
    return sentences
