"""Results that print as the command line shows them."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import RenderableType


class Viewable(ABC):
    """Views are imported when asked for: they import the results, and Rich is slow to load."""

    @abstractmethod
    def __rich__(self) -> "RenderableType": ...

    def __str__(self) -> str:
        from tilesat.display.text import as_text

        return as_text(self.__rich__())
