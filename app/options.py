"""How to solve: everything beside the problem and the chip."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from tilesat.models.errors import InputError, known_name
from tilesat.models.values import Integer, checked

OBJECTIVES = ("cycles", "traffic")
DEFAULT_TIME_LIMIT = 30.0

_Range = tuple[Integer | None, Integer | None]


@dataclass(frozen=True, kw_only=True)
class Options:
    objective: str = "cycles"
    fix: Mapping[str, int] = field(default_factory=dict)
    """Values for free fields, under CANN's names."""
    bounds: Mapping[str, tuple[int | None, int | None]] = field(default_factory=dict)
    """Inclusive ranges for free fields, `cycles`, `traffic`, `l1_bytes` or `busy_cores`."""
    time_limit: float = DEFAULT_TIME_LIMIT
    """Seconds for one problem; after them the best tiling so far is returned."""
    screen: bool = True
    """Off, CP-SAT searches alone."""
    replay: bool = True
    """Time our tiling and the baseline on the replay too, as a second opinion."""
    sensitivity: bool = False
    """Also give the range of the gain as the guessed constants vary."""
    cache: Path | None = None
    """A folder in which proved answers are kept; its name will do."""
    cpsat_parameters: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        values = {
            "objective": known_name(self.objective, OBJECTIVES, "objective"),
            "fix": checked("fix", self.fix, dict[str, Integer]),
            "bounds": checked("bounds", self.bounds, dict[str, _Range]),
            "time_limit": checked(
                "time limit", self.time_limit, Annotated[float, Meta(ge=0, le=10**7)]
            ),
            "screen": checked("screen", self.screen, bool),
            "replay": checked("replay", self.replay, bool),
            "sensitivity": checked("sensitivity", self.sensitivity, bool),
            "cache": _folder(self.cache),
            "cpsat_parameters": _cpsat_parameters(self.cpsat_parameters),
        }
        for name, value in values.items():
            object.__setattr__(self, name, value)


def _folder(cache: object) -> Path | None:
    if cache is None:
        return None
    if not isinstance(cache, str | os.PathLike):
        raise InputError("bad-value", f"cache: expected a folder or None, got {cache!r:.40}")
    return Path(cache)


def _cpsat_parameters(given: object) -> dict[str, Any]:
    """Tried at once, since the screen may answer without ever setting them."""
    if given is not None and not isinstance(given, Mapping):
        message = f"cpsat_parameters: expected a mapping, got {type(given).__name__}"
        raise InputError("bad-value", message)
    if not given:
        return {}
    # Imported here so that options alone never wait for the solver to load.
    from ortools.sat.python.cp_model import CpSolver

    trial = CpSolver().parameters
    names = [n for n in dir(trial) if n[0].islower() and not callable(getattr(trial, n))]
    parameters = {known_name(k, names, "cpsat parameter"): v for k, v in given.items()}
    for name, value in parameters.items():
        try:
            setattr(trial, name, value)
        except (AttributeError, TypeError, ValueError):
            message = f"cpsat_parameters: CP-SAT cannot set {name} to {value!r:.40}"
            raise InputError("bad-value", message) from None
    return parameters
