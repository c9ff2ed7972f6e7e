"""What every operator provides. The solver, the API and the reports know nothing else of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Concatenate, Generic, NamedTuple, ParamSpec, Protocol, TypeVar

from tilesat.models.chip import Chip
from tilesat.models.costgraph import Cost
from tilesat.models.errors import InputError, not_covered
from tilesat.models.expr import Num
from tilesat.models.notes import Macs
from tilesat.models.problem import Problem
from tilesat.models.replay.outcome import Replay, ReplayMode
from tilesat.models.rules import DERIVED_FIELD, Check, Rule, Violation, violations
from tilesat.models.space import Limits, Space

Fields = Mapping[str, int]
"""A tiling under CANN's field names."""

T = TypeVar("T")
G = TypeVar("G", covariant=True)
P = ParamSpec("P")


@dataclass(frozen=True)
class HeuristicAnswer:
    """What CANN's tiler returns: a tiling, or the reason why it refuses."""

    tiling: dict[str, int] | None = None
    reason: str | None = None

    @property
    def accepted(self) -> bool:
        return self.tiling is not None

    def to_json(self) -> dict[str, Any]:
        answer = {"tiling": self.tiling} if self.accepted else {"reason": self.reason}
        return {"accepted": self.accepted, **answer}


class Loop(NamedTuple):
    """One level of a loop nest, outermost first, with what is loaded or written at that level."""

    over: str
    trips: int
    moves: str = ""


class Kernel(ABC, Generic[T]):
    """One of CANN's kernels, set up for one problem on one chip.

    `T` is the kernel's own tiling type. Its members are integers when a given tiling is judged and
    expressions when the solver searches, so `free_fields`, `checks` and `cost` serve both.
    The constructor raises `InputError` for a problem that the kernel cannot run.
    """

    name: str
    rules: ClassVar[Sequence[Rule]]
    counts_illegal_tilings: ClassVar[bool] = False
    """Whether `counters` is also defined for a tiling that breaks a rule."""

    def __init__(self, problem: Problem, chip: Chip) -> None:
        self.problem = problem
        self.chip = chip

    @abstractmethod
    def declare(self, space: Space) -> T:
        """Add the variables to `space`, and return the tiling that they stand for."""

    @abstractmethod
    def free_fields(self, tiling: T) -> dict[str, Num]:
        """The tiling under CANN's names: all that `read` needs."""

    @abstractmethod
    def read(self, fields: Fields) -> T:
        """The inverse of `free_fields`. Use `require_fields` for those that must be present."""

    @abstractmethod
    def all_fields(self, tiling: T) -> dict[str, int]:
        """Every field of CANN's struct, with the core split."""

    @abstractmethod
    def range_checks(self, fields: Fields) -> Iterable[Check]:
        """Checks without which a tiling has no meaning. If one fails, nothing else is looked at."""

    @abstractmethod
    def checks(self, tiling: T) -> Iterable[Check]:
        """The rules on the free fields, for one tiling or for all that the solver may choose."""

    def default_limits(self, objective: str) -> Limits:
        """Limits that belong to `objective` for this kernel, unless the user sets any."""
        return {}

    def walked_checks(self, tiling: T) -> Iterable[Check]:
        """Rules whose exact form walks over blocks or cores, for integer tilings only.

        The solver applies them to each candidate, so `checks` should hold a necessary condition
        that leaves them little to reject.
        """
        return ()

    def unread_fields(self, tiling: T) -> Iterable[str]:
        """Derived fields that the kernel never looks at, so that any value will do."""
        return ()

    @abstractmethod
    def cost(self, tiling: T) -> Cost:
        """The model's costs. CANN's tilings can be illegal, so this must not assume the rules."""

    @abstractmethod
    def counters(self, tiling: T) -> dict[str, int]:
        """Exactly what the kernel moves and computes with a legal tiling."""

    @abstractmethod
    def baseline(self) -> HeuristicAnswer | None:
        """CANN's choice for this chip; None if we do not know CANN's heuristic."""

    @abstractmethod
    def loop_nest(self, tiling: T) -> list[Loop]:
        """The loops of the busiest core."""

    @abstractmethod
    def macs(self) -> Macs:
        """The multiply-adds that the problem needs, and those that the cube does for them."""

    def replay(self, tiling: T, mode: ReplayMode) -> Replay:
        """Run the tiling's instructions. Raises `ReplayFault` where the hardware would fail."""
        raise not_covered(f"there is no replay for {self.name}")

    @property
    def has_replay(self) -> bool:
        return type(self).replay is not Kernel.replay

    @property
    def cores(self) -> int:
        """The cores that the problem may use."""
        return self.chip.cores

    @property
    def useful_macs(self) -> int:
        return self.macs().useful

    @property
    def cube_macs(self) -> int:
        return self.macs().cube

    def notes(self) -> list[str]:
        """What a user should know before acting on a result: routing, waste, thin evidence."""
        return []

    def violations(self, fields: Fields) -> list[Violation]:
        """Judge a tiling in plain integers; it is legal if nothing is returned."""
        if out_of_range := violations(self.range_checks(fields)):
            return out_of_range
        tiling = self.read(fields)
        derived = self.derived_checks(fields, tiling)
        broken = violations([*self.checks(tiling), *self.walked_checks(tiling), *derived])
        order = [rule.name for rule in self.rules]
        return sorted(broken, key=lambda violation: order.index(violation.rule))

    def derived_checks(self, fields: Fields, tiling: T) -> Iterable[Check]:
        """The checks that need the fields as they were given, not only the free ones."""
        exempt = {*self.free_fields(tiling), *self.unread_fields(tiling)}
        for name, value in self.all_fields(tiling).items():
            if name not in exempt and fields.get(name, value) != value:
                message = name + " is {given}, but the other fields imply {implied}"
                yield DERIVED_FIELD.check(False, message, given=fields[name], implied=value)


class _HasGeometry(Protocol[G]):
    @property
    def geometry(self) -> G: ...


def on_geometry(
    function: Callable[Concatenate[G, P], T],
) -> Callable[Concatenate[_HasGeometry[G], P], T]:
    """A function of an operator's modules as a method, which passes it the kernel's geometry."""

    def method(kernel: _HasGeometry[G], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return function(kernel.geometry, *args, **kwargs)

    return method


def require_fields(fields: Fields, names: Iterable[str]) -> None:
    if missing := [name for name in names if name not in fields]:
        raise InputError("missing-field", f"the tiling lacks {', '.join(missing)}")


def without_targets(
    kernel: Callable[[Any, Chip], Kernel[T]],
) -> Callable[[Problem, Chip, str | None], Kernel[T]]:
    """The `Operator.kernel` of an operator that has only one."""

    def set_up(problem: Problem, chip: Chip, target: str | None) -> Kernel[T]:
        if target is not None:
            what = "the basic API" if problem.api else problem.op
            message = f"target: {what} has only one kernel, so leave out {target!r:.40}"
            raise InputError("bad-value", message)
        return kernel(problem, chip)

    return set_up


class Operator(NamedTuple):
    """An operator's registration: the `OPERATOR` of its `kernel` module."""

    kernel: Callable[[Any, Chip, str | None], Kernel[Any]]
    """Sets up the kernel for a problem, a chip and a target (None for the default)."""
    heuristic: Callable[[Any, Chip], HeuristicAnswer]
    """CANN's public tiler. It must answer for any integers, however wrong or large."""
    rules: Sequence[Rule]
