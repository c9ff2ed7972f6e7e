"""How to solve: everything beside the problem and the chip."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from tilesat.models.errors import known_name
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
    """A folder in which proved answers are kept."""
    cpsat_parameters: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        values = {
            "objective": known_name(self.objective, OBJECTIVES, "objective"),
            "fix": checked("fix", self.fix, dict[str, Integer]),
            "bounds": checked("bounds", self.bounds, dict[str, _Range]),
            "time_limit": checked(
                "time limit", self.time_limit, Annotated[float, Meta(ge=0, le=10**7)]
            ),
        }
        for name, value in values.items():
            object.__setattr__(self, name, value)
