"""Problems from the shapes of tensors, as frameworks and profilers give them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from math import prod
from typing import Any

from tilesat.models.errors import InputError, not_covered
from tilesat.models.problem import Axis, Conv2d, Conv3d, Conv3dTranspose, Convolution, Gemm, Problem
from tilesat.records import BadRecord, Record


@dataclass(frozen=True)
class ConvolutionCall:
    """A convolution of one to three axes, with channels first in `x` and `weight`."""

    x: Sequence[int]
    weight: Sequence[int]
    axes: Sequence[Axis]
    groups: int
    output_padding: Sequence[int] | None = None
    """Given for a transposed convolution only."""

    def problem(self, **keys: Any) -> Convolution:
        if not 1 <= len(self.axes) <= 3:
            raise not_covered(f"a convolution over {len(self.axes)} axes has no kernel")
        channels = self.weight[0], self.weight[1] * self.groups
        kind: type[Convolution]
        if self.output_padding is None:
            kind, (cout, cin) = Conv3d if len(self.axes) == 3 else Conv2d, channels
        else:
            kind, (cin, cout) = Conv3dTranspose, channels
            keys["output_padding"] = (0, 0, *self.output_padding)[-3:]
        if cin != self.x[1]:
            raise InputError("bad-shape", f"the input has {self.x[1]} channels, the weight {cin}")
        axes = [Axis(1), Axis(1), *self.axes][-kind.rank :]
        keys |= {
            "input": tuple(axis.size for axis in axes),
            "kernel": tuple(axis.kernel for axis in axes),
            "stride": tuple(axis.stride for axis in axes),
            "dilation": tuple(axis.dilation for axis in axes),
            "pad": tuple(end for axis in axes for end in (axis.pad_before, axis.pad_after)),
        }
        return kind(batch=self.x[0], groups=self.groups, cin=cin, cout=cout, **keys)


def matmul(
    a: Sequence[int], b: Sequence[int], trans_a: bool = False, trans_b: bool = False, **keys: Any
) -> Gemm:
    """The product of tensors of the stored shapes `a` and `b`, by NumPy's rules for `matmul`."""
    if not a or not b:
        raise InputError("bad-shape", "a matrix product takes no scalar")
    *a_batch, m, k = a if len(a) > 1 else (1, *a)
    *b_batch, b_k, n = b if len(b) > 1 else (*b, 1)
    if trans_a:
        m, k = k, m
    if trans_b:
        b_k, n = n, b_k
    pairs = list(zip_longest(a_batch[::-1], b_batch[::-1], fillvalue=1))
    if k != b_k or any(left != right and 1 not in (left, right) for left, right in pairs):
        raise InputError("bad-shape", f"{joined(a)} and {joined(b)} cannot be multiplied")
    batch = prod(map(max, pairs))
    if prod(b_batch) == 1 and not trans_a:
        # One B serves the whole batch, whose rows lie one after another: a linear layer.
        batch, m = 1, batch * m
    return Gemm(batch=batch, m=m, n=n, k=k, trans_a=trans_a, trans_b=trans_b, **keys)


def joined(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape))


def merged(records: Iterable[Record | BadRecord]) -> list[Record | BadRecord]:
    """Equal layers as the first of them, with a count. A name met at another size gets "#2"."""
    kept: list[Record | BadRecord] = []
    counts: Counter[Problem] = Counter()
    for record in records:
        if isinstance(record, BadRecord):
            kept.append(record)
            continue
        if (layer := record.problem.replace(name=None)) not in counts:
            kept.append(record)
        counts[layer] += 1
    uses: Counter[str | None] = Counter()
    for place, record in enumerate(kept):
        if isinstance(record, Record):
            name = record.problem.name
            uses[name] += 1
            count = counts[record.problem.replace(name=None)]
            name = name if uses[name] == 1 else f"{name}#{uses[name]}"
            kept[place] = replace(record, problem=record.problem.replace(name=name, count=count))
    return kept
