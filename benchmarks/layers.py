"""The bundled layers, by operator, for the other benchmarks."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tilesat.formats.read import read_records
from tilesat.models.errors import InputError
from tilesat.models.problem import Problem
from tilesat.models.registry import kernel_for
from tilesat.records import Record
from tilesat.scenarios import networks
from tilesat.training import gradients

SHARED = Path(__file__).parent.parent.parent / "shared"

_NAMES = {
    "conv3d_backprop_input": "input gradient",
    "conv3d_backprop_filter": "weight gradient",
    "conv3d_transpose": "transpose",
    "gemm": "gemm",
}


def problems(source: str | Path) -> list[Problem]:
    return [record.problem for record in read_records(source) if isinstance(record, Record)]


def operator_name(problem: Problem) -> str:
    """Raises InputError for a layer that no kernel covers."""
    kernel = kernel_for(problem)
    if problem.api:
        return "basic API"
    path = next((p for p in ("grouped", "pointwise", "HW mode") if p in kernel.name), None)
    return _NAMES.get(problem.op) or ("forward" if path is None else f"forward, {path}")


def bundled_layers(wanted: Sequence[str] = ()) -> Iterator[tuple[str, str, Problem]]:
    """Network, operator and problem of every covered layer, forward and backward.

    With `wanted`, only the operators whose name contains one of those words.
    """
    for network in networks():
        for layer in problems(network):
            for problem in (layer, *gradients(layer)):
                family = _NAMES.get(problem.op, "forward")
                if wanted and not any(word in family for word in wanted):
                    continue
                try:
                    yield network, operator_name(problem), problem
                except InputError:
                    continue


def by_operator(wanted: list[str]) -> dict[str, list[Problem]]:
    found: dict[str, list[Problem]] = {}
    for _, operator, problem in bundled_layers(wanted):
        found.setdefault(operator, []).append(problem)
    return dict(sorted(found.items()))
