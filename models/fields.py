"""Between a kernel's own tiling type and the fields of CANN's structs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from tilesat.models.expr import Num
from tilesat.models.kernel import Fields
from tilesat.models.problem import Convolution
from tilesat.models.rules import FIELD_RANGE, Check

N = TypeVar("N", bound=Num, covariant=True)
"""The members of a tiling: `int` for one tiling, `Num` where it may stand for all of them."""

Names = Mapping[str, str]
"""For each of CANN's fields, the member of the tiling that holds it."""


def fields_from(tiling: object, names: Names) -> dict[str, Any]:
    return {name: getattr(tiling, member) for name, member in names.items()}


def members_from(fields: Fields, names: Names) -> dict[str, int]:
    return {member: int(fields[name]) for name, member in names.items()}


def in_range(fields: Fields, names: Iterable[str], low: int, high: int) -> Iterator[Check]:
    return (FIELD_RANGE.within(name, fields[name], low, high) for name in names)


def gradient_shape_fields(
    problem: Convolution, x_sizes: Sequence[int], y_sizes: Sequence[int]
) -> dict[str, int]:
    """The forward convolution from x to y, as the structs of both gradients describe it."""
    per_axis = {
        ("dout", "ho", "wo"): y_sizes,
        ("di", "hi", "wi"): x_sizes,
        ("dk", "hk", "wk"): problem.sizes("kernel"),
        ("strideD", "strideH", "strideW"): problem.sizes("stride"),
        ("padFront", "padBack", "padUp", "padDown", "padLeft", "padRight"): problem.sizes("pad"),
        ("dilationD", "dilationH", "dilationW"): problem.sizes("dilation"),
    }
    return {
        name: size
        for names, sizes in per_axis.items()
        for name, size in zip(names, sizes, strict=True)
    }
