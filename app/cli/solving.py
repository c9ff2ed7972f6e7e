"""The arguments that say how to solve."""

from argparse import ArgumentParser, Namespace

from tilesat import cache
from tilesat.formats.cells import assignments, whole_number
from tilesat.models.errors import InputError
from tilesat.options import DEFAULT_TIME_LIMIT, OBJECTIVES, Options


def add_arguments(parser: ArgumentParser, jobs: int | None = 1) -> None:
    """`jobs` is the default number of processes; None stands for one per core."""
    group = parser.add_argument_group("search")
    group.add_argument("--objective", choices=OBJECTIVES, type=str.lower, default="cycles")
    group.add_argument(
        "--fix", action="append", default=[], metavar="FIELD=VALUE", help="pin a free field"
    )
    group.add_argument(
        "--bound",
        action="append",
        default=[],
        metavar="FIELD=LOW:HIGH",
        help="limit a free field, cycles, traffic, l1_bytes or busy_cores; an end may be left out",
    )
    group.add_argument(
        "--time-limit",
        type=float,
        default=DEFAULT_TIME_LIMIT,
        metavar="SECONDS",
        help="per record (default %(default)g)",
    )
    group.add_argument("--jobs", type=positive, default=jobs, metavar="N", help="processes to use")
    group.add_argument("--no-cache", action="store_true", help="neither read nor keep answers")
    group.add_argument("--no-screen", action="store_true", help="let CP-SAT search alone")
    group.add_argument("--no-replay", action="store_true", help="skip the replay's second opinion")
    group.add_argument(
        "--sensitivity",
        action="store_true",
        help="show each gain's range over the guessed constants",
    )


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError(text)
    return number


def options(arguments: Namespace) -> Options:
    fixed = assignments("--fix", arguments.fix)
    bounded = assignments("--bound", arguments.bound)
    folder = None if arguments.no_cache else cache.default_folder()
    if folder is not None and arguments.jobs != 1:
        cache.probe(folder)
    return Options(
        objective=arguments.objective,
        fix={name: whole_number(f"--fix {name}", text) for name, text in fixed.items()},
        bounds={name: _range(f"--bound {name}", text) for name, text in bounded.items()},
        time_limit=arguments.time_limit,
        screen=not arguments.no_screen,
        replay=not arguments.no_replay,
        sensitivity=arguments.sensitivity,
        cache=folder,
    )


def _range(flag: str, text: str) -> tuple[int | None, int | None]:
    low, colon, high = text.partition(":")
    if not colon:
        raise InputError("bad-value", f"{flag}: write LOW:HIGH, LOW: or :HIGH")
    return whole_number(flag, low) if low else None, whole_number(flag, high) if high else None
