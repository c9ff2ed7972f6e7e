"""The networks and example studies that ship with tilesat."""

from pathlib import Path

_FOLDER = Path(__file__).parent


def networks() -> dict[str, Path]:
    """The layer list of each bundled network, by name."""
    return {path.stem: path for path in sorted(_FOLDER.glob("networks/*.jsonl"))}


def studies() -> dict[str, Path]:
    """The file of each example study, by name."""
    return {path.stem: path for path in sorted(_FOLDER.glob("studies/*.toml"))}
