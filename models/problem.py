"""Problems: one operator each, as small immutable values that round-trip through JSON.

A problem checks the types and shapes of its fields. Whether a kernel admits the numbers (a zero
stride, say) is for that kernel and for CANN's tiler to answer, each with its own reason.
"""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import msgspec

from tilesat.models.errors import InputError, known_name
from tilesat.models.values import Integer, checked, field_types

DTYPE_BITS = {
    "float16": 16,
    "bfloat16": 16,
    "float32": 32,
    "float64": 64,
    "float8": 8,
    "int4": 4,
    "int8": 8,
    "uint8": 8,
    "int16": 16,
    "int32": 32,
    "int64": 64,
}
_DTYPE_SHORTHANDS = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32"}

Sizes = Integer | tuple[Integer, ...]


def dtype_bytes(dtype: str) -> int:
    return max(DTYPE_BITS[dtype] // 8, 1)


class Axis(NamedTuple):
    """One spatial axis of a convolution."""

    size: int
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad_before: int = 0
    pad_after: int = 0

    @property
    def window(self) -> int:
        """Input positions that the dilated kernel spans."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def out(self) -> int:
        return (self.size + self.pad_before + self.pad_after - self.window) // self.stride + 1


class Slice(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The part of a forward convolution that one core computes; `m` counts Ho x Wo positions."""

    cout: Integer
    dout: Integer
    m: Integer


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What all operators have in common."""

    op: ClassVar[str]

    name: str | None = None
    soc: str = "Ascend910B2"
    dtype: str = "float16"
    out_dtype: str | None = None
    bias_dtype: str | None = None
    bias: bool = False
    hf32: bool = False
    quant_scale: bool = False
    batch: Integer = 1
    groups: Integer = 1
    api: str | None = None
    note: str | None = None
    count: Annotated[int, msgspec.Meta(ge=1, le=10**12)] = 1

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not field.default:
                self._set(field.name, checked(field.name, value, self.types()[field.name]))
        for key in ("dtype", "out_dtype", "bias_dtype"):
            if (dtype := getattr(self, key)) is not None and dtype not in DTYPE_BITS:
                self._set(
                    key, known_name(_DTYPE_SHORTHANDS.get(dtype.lower(), dtype), DTYPE_BITS, key)
                )
        if self.api is not None:
            self._set("api", known_name(self.api, ["basic"], "api"))
            if self.op not in ("conv2d", "gemm"):
                raise InputError("bad-value", f"api: the basic API has no {self.op}")

    def _set(self, key: str, value: object) -> None:
        object.__setattr__(self, key, value)

    @classmethod
    def types(cls) -> Mapping[str, Any]:
        kind: type = cls
        return field_types(kind)

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def with_dtype(self, dtype: str) -> Self:
        """This problem in `dtype`. The keys that were stated for another type are reset."""
        if Problem(dtype=dtype).dtype == self.dtype:
            return self
        return self.replace(
            dtype=dtype, out_dtype=None, bias_dtype=None, hf32=False, quant_scale=False
        )

    def anonymous(self) -> Self:
        """This problem without the keys that have no effect on its tiling."""
        return self.replace(name=None, note=None, count=1)

    def to_record(self) -> dict[str, Any]:
        """The JSON form, without the keys that are at their default."""
        record: dict[str, Any] = {} if self.name is None else {"name": self.name}
        record["op"] = self.op
        for field in fields(self):
            if (value := getattr(self, field.name)) != field.default:
                record[field.name] = list(value) if isinstance(value, tuple) else value
        return dict(msgspec.to_builtins(record))

    @property
    def macs(self) -> int:
        """Multiply-adds that the operator needs, without padding of channels or inserted zeros."""
        raise NotImplementedError

    @property
    def shape(self) -> str:
        """The sizes in a few words."""
        raise NotImplementedError

    @property
    def label(self) -> str:
        return self.name or self.shape


@dataclass(frozen=True, kw_only=True)
class Convolution(Problem):
    """Sizes may be given as in PyTorch; afterwards each is a tuple, and `pad` has two per axis."""

    rank: ClassVar[int] = 3

    cin: Integer
    cout: Integer
    input: Sizes
    kernel: Sizes
    stride: Sizes = 1
    dilation: Sizes = 1
    pad: Sizes = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.input, int):
            raise InputError("bad-value", f"input: {self.op} needs {self.rank} sizes, not one")
        for key in ("input", "kernel", "stride", "dilation"):
            self._set(key, self._per_axis(key))
        if isinstance(self.pad, int) or len(self.pad) != 2 * self.rank:
            self._set("pad", tuple(end for pad in self._per_axis("pad") for end in (pad, pad)))

    def _per_axis(self, key: str) -> tuple[int, ...]:
        value: Sizes = getattr(self, key)
        if isinstance(value, int):
            return (value,) * self.rank
        if len(value) != self.rank:
            needed = f"{self.rank} or {2 * self.rank}" if key == "pad" else self.rank
            raise InputError(
                "bad-value", f"{key}: {self.op} needs {needed} sizes, not {len(value)}"
            )
        return value

    def sizes(self, key: str) -> tuple[int, ...]:
        """One of the per-axis fields."""
        value: tuple[int, ...] = getattr(self, key)
        return value

    @cached_property
    def axes(self) -> tuple[Axis, Axis, Axis]:
        """Depth, height and width. A 2D layer has a depth of 1."""
        pads = self.sizes("pad")
        columns = map(self.sizes, ("input", "kernel", "stride", "dilation"))
        given = map(Axis, *columns, pads[::2], pads[1::2])
        depth, height, width = [Axis(1), *given][-3:]
        return depth, height, width

    def _positions(self, axis: Axis) -> int:
        return axis.out

    @property
    def macs(self) -> int:
        total = self.batch * self.cin * self.cout // self.groups
        for axis in self.axes:
            total *= self._positions(axis) * axis.kernel
        return total

    @property
    def shape(self) -> str:
        def joined(key: str) -> str:
            return "x".join(map(str, self.sizes(key)))

        words = [f"{self.cin}->{self.cout}", joined("input"), f"k{joined('kernel')}"]
        if set(self.sizes("stride")) != {1}:
            words.append(f"s{joined('stride')}")
        if self.groups != 1:
            words.append(f"g{self.groups}")
        if self.batch != 1:
            words.append(f"n{self.batch}")
        return " ".join(words)


@dataclass(frozen=True, kw_only=True)
class Conv3d(Convolution):
    """A forward 3D convolution: the whole chip's, or with `single_core` one core's slice."""

    op = "conv3d"
    single_core: Slice | None = None


@dataclass(frozen=True, kw_only=True)
class Conv2d(Convolution):
    """A forward 2D convolution, tiled as a 3D one of depth 1 unless `api` is "basic"."""

    op = "conv2d"
    rank = 2


@dataclass(frozen=True, kw_only=True)
class Conv3dBackpropInput(Convolution):
    """The gradient of the input of the forward convolution that the fields describe."""

    op = "conv3d_backprop_input"


@dataclass(frozen=True, kw_only=True)
class Conv3dBackpropFilter(Convolution):
    """The gradient of the weight of the forward convolution that the fields describe."""

    op = "conv3d_backprop_filter"


@dataclass(frozen=True, kw_only=True)
class Conv3dTranspose(Convolution):
    """A transposed convolution; the fields read as in `torch.nn.ConvTranspose3d`."""

    op = "conv3d_transpose"
    output_padding: Sizes = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("output_padding", self._per_axis("output_padding"))

    def _positions(self, axis: Axis) -> int:
        return axis.size


@dataclass(frozen=True, kw_only=True)
class Gemm(Problem):
    """An m x k by k x n matrix product."""

    op = "gemm"
    m: Integer
    n: Integer
    k: Integer
    trans_a: bool = False
    trans_b: bool = False

    @property
    def macs(self) -> int:
        return self.batch * self.m * self.n * self.k

    @property
    def shape(self) -> str:
        return f"m{self.m} n{self.n} k{self.k}" + (f" x{self.batch}" if self.batch != 1 else "")


PROBLEM_TYPES: dict[str, type[Problem]] = {
    kind.op: kind
    for kind in (Conv3d, Conv2d, Conv3dBackpropInput, Conv3dTranspose, Conv3dBackpropFilter, Gemm)
}
PROBLEM_KEYS = ("op", *dict.fromkeys(k for kind in PROBLEM_TYPES.values() for k in kind.types()))


def problem_from_record(record: Mapping[str, Any]) -> Problem:
    """The problem that a JSON object describes. Keys may be in any letter case; null is absent."""
    values: dict[str, Any] = {}
    for typed, value in record.items():
        key = typed if typed in PROBLEM_KEYS else known_name(typed, PROBLEM_KEYS, "key")
        if key in values:
            raise InputError("repeated-key", f"{key} is given twice")
        if value is not None:
            values[key] = value
    kind = PROBLEM_TYPES[known_name(values.pop("op", "conv3d"), PROBLEM_TYPES, "op")]
    if foreign := [key for key in values if key not in kind.types()]:
        raise InputError("unknown-key", f"{kind.op} has no key {foreign[0]!r}; check 'op'")
    if missing := [f.name for f in fields(kind) if f.default is MISSING and f.name not in values]:
        raise InputError("missing-key", f"{kind.op} needs {', '.join(missing)}")
    return kind(**values)
