"""Chips: sizes, and every constant of the timing model with its source."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Literal, NamedTuple, Self

from msgspec import Meta

from tilesat.models.errors import known_name
from tilesat.models.values import checked, field_types

# CANN's platform layer keeps this much of L1 and of UB back.
RESERVED_BYTES = 256

Bytes = Annotated[int, Meta(ge=1, le=2**26)]
Rate = Annotated[int, Meta(ge=1, le=2**16)]
Cycles = Annotated[int, Meta(ge=0, le=2**16)]
Percent = Annotated[int, Meta(ge=0, le=1000)]
Bandwidth = Annotated[int, Meta(ge=1, le=10**9)]
Microseconds = Annotated[float, Meta(ge=0, le=10**4)]

Standing = Literal["measured", "datasheet", "fitted", "guessed"]


class Evidence(NamedTuple):
    """What a timing constant means and where its value comes from."""

    meaning: str
    standing: Standing
    source: str


def _constant(value: float, meaning: str, standing: Standing, source: str) -> Any:
    return field(default=value, metadata={"evidence": Evidence(meaning, standing, source)})


_MICRO = "MindStudio's micro-benchmarks (mskpp)"
_GUIDE = "Ascend C performance guide (asc-devkit)"
_BANKS = "GEMM times in CANN 8.1's tuning banks"


@dataclass(frozen=True, kw_only=True)
class Chip:
    """One NPU. Rates are bytes per cycle and core. Change any parameter with `replace`."""

    name: str = "Ascend910B2"
    family: str = "Ascend910B"
    cores: Annotated[int, Meta(ge=1, le=255)] = 24
    clock_mhz: Annotated[int, Meta(ge=1, le=10**5)] = 1800
    l1_bytes: Bytes = 524288 - RESERVED_BYTES
    l0a_bytes: Bytes = 65536
    l0b_bytes: Bytes = 65536
    l0c_bytes: Bytes = 131072
    bias_table_bytes: Bytes = 1024
    ub_bytes: Bytes = 196608 - RESERVED_BYTES
    l2_bytes: Annotated[int, Meta(ge=1, le=2**40)] = 201326592

    gm_read_rate: Rate = _constant(136, "one core's reads from global memory", "fitted", _BANKS)
    gm_read_cycles: Cycles = _constant(75, "cost of a read instruction", "fitted", _BANKS)
    burst_bytes: Cycles = _constant(
        57, "cost of starting a burst, in bytes of transfer", "measured", _GUIDE
    )
    fill_rate: Rate = _constant(256, "zeroing L1 or L0", "guessed", "taken as the L0A rate")
    l0a_rate: Rate = _constant(256, "loads from L1 to L0A", "measured", _MICRO)
    l0b_rate: Rate = _constant(128, "loads from L1 to L0B", "measured", _MICRO)
    load2d_cycles: Cycles = _constant(25, "cost of a Load2D", "measured", _GUIDE)
    load3d_cycles: Cycles = _constant(50, "cost of a Load3D", "datasheet", _GUIDE)
    load3d_stride_percent: Percent = _constant(
        100, "share applied of Load3D's slowdown for strides and short rows", "datasheet", _GUIDE
    )
    load3d_row_percent: Percent = _constant(
        50,
        "share applied of the part for fractals that span output rows",
        "guessed",
        "the guide's wording is unclear: halfway to our reading of it",
    )
    bias_table_rate: Rate = _constant(32, "loads from L1 to the bias table", "measured", _MICRO)
    mmad_cycles: Cycles = _constant(25, "cost of an Mmad", "measured", _MICRO)
    barrier_cycles: Cycles = _constant(
        25, "cost of the cube barrier beside a small Mmad", "guessed", "taken as one more Mmad"
    )
    float32_fractal_cycles: Rate = _constant(
        2, "cycles per float32 fractal without HF32; others take 1", "measured", "AlexNet profiles"
    )
    fixpipe_rate: Rate = _constant(116, "one core's writes from L0C", "measured", _MICRO)
    fixpipe_cycles: Cycles = _constant(85, "cost of a Fixpipe", "measured", _MICRO)
    atomic_percent: Percent = _constant(
        100, "extra time of an atomic add over a write", "guessed", "a read beside each write"
    )
    step_floor_cycles: Cycles = _constant(
        200, "scalar work per K step in CANN's libraries", "guessed", f"57 to 450 in the {_GUIDE}"
    )
    bare_step_cycles: Cycles = _constant(
        57, "scalar work per K step of a GEMM that uses no library", "measured", _GUIDE
    )
    partial_row_bytes: Cycles = _constant(
        420, "cost of reading a matrix row that is not whole 128-byte lines", "fitted", _BANKS
    )
    narrow_row_bytes: Cycles = _constant(
        750, "cost of reading a row of a matrix at most 32 bytes wide", "fitted", _BANKS
    )
    odd_pitch_percent: Percent = _constant(
        107, "extra time to read a matrix whose pitch is not whole lines", "fitted", _BANKS
    )
    odd_pitch_cycles: Cycles = _constant(
        70, "starting to read such a matrix, per busy core", "fitted", _BANKS
    )
    partial_write_cycles: Cycles = _constant(
        200, "cost of a Fixpipe whose matrix rows are not whole lines", "fitted", _BANKS
    )
    l2_gb_s: Bandwidth = _constant(3700, "L2 bandwidth, shared by busy cores", "measured", _GUIDE)
    crowding_permille: Percent = _constant(
        25,
        "slowdown of a convolution's reads for each further busy core",
        "guessed",
        "joins the rates of one core and of 24",
    )
    hbm_gb_s: Bandwidth = _constant(1400, "HBM bandwidth", "measured", _GUIDE)
    l2_usable_percent: Percent = _constant(75, "share of L2 that holds tensors", "fitted", _BANKS)
    reread_miss_percent: Annotated[int, Meta(ge=0, le=100)] = _constant(
        19, "share of a GEMM's reads that go to HBM when L2 is overrun", "fitted", _BANKS
    )
    hbm_exposed_percent: Annotated[int, Meta(ge=1, le=100)] = _constant(
        10, "share of the shorter of core and HBM time that stays visible", "guessed", "none"
    )
    launch_us: Microseconds = _constant(0.75, "launching a kernel", "fitted", _BANKS)
    launch_core_us: Microseconds = _constant(0.02, "launching, per core", "fitted", _BANKS)

    def __post_init__(self) -> None:
        for name, kind in field_types(Chip).items():
            object.__setattr__(self, name, checked(f"chip.{name}", getattr(self, name), kind))

    def replace(self, /, **parameters: Any) -> Self:
        known = field_types(Chip)
        changes = {known_name(k, known, "chip parameter"): v for k, v in parameters.items()}
        return replace(self, **changes)

    @property
    def runs_a2_kernels(self) -> bool:
        """Whether the chip has the core that the Conv3D and MatMulV3 kernels are written for."""
        return self.family in ("Ascend910B", "Ascend910_93")

    def microseconds(self, cycles: float) -> float:
        return cycles / self.clock_mhz


EVIDENCE: dict[str, Evidence] = {f.name: f.metadata["evidence"] for f in fields(Chip) if f.metadata}

# The plain pipe model that the best-known forward tilings were searched under: fixed rates, and
# none of the effects of sharing, spilling, strides, bursts, scalar work or launching.
YARDSTICK: dict[str, float] = {
    "gm_read_rate": 85,
    "gm_read_cycles": 75,
    "burst_bytes": 0,
    "fill_rate": 256,
    "l0a_rate": 256,
    "l0b_rate": 128,
    "load2d_cycles": 25,
    "load3d_cycles": 25,
    "load3d_stride_percent": 0,
    "bias_table_rate": 128,
    "mmad_cycles": 25,
    "barrier_cycles": 0,
    "float32_fractal_cycles": 1,
    "fixpipe_rate": 116,
    "fixpipe_cycles": 85,
    "step_floor_cycles": 0,
    "bare_step_cycles": 0,
    "partial_row_bytes": 0,
    "narrow_row_bytes": 0,
    "odd_pitch_percent": 0,
    "odd_pitch_cycles": 0,
    "partial_write_cycles": 0,
    "crowding_permille": 0,
    "l2_gb_s": 10**9,
    "l2_bytes": 2**40,
    "launch_us": 0,
    "launch_core_us": 0,
}

# Rates alone, with no cost per instruction: what the `timeline` of CANN's traced kernel assumes.
NOMINAL: dict[str, float] = YARDSTICK | {
    "gm_read_rate": 64,
    "fixpipe_rate": 64,
    "gm_read_cycles": 0,
    "load2d_cycles": 0,
    "load3d_cycles": 0,
    "mmad_cycles": 0,
    "fixpipe_cycles": 0,
}

CONSTANT_SETS: dict[str, dict[str, float]] = {"yardstick": YARDSTICK, "nominal": NOMINAL}

_MIB = 2**20


def _a2(family: str, cores: int, clock_mhz: int, l2_mib: int = 192, **more: int) -> dict[str, Any]:
    return dict(family=family, cores=cores, clock_mhz=clock_mhz, l2_bytes=l2_mib * _MIB, **more)


def _older(family: str, cores: int, clock_mhz: int, l2_mib: int, l0c_bytes: int) -> dict[str, Any]:
    return _a2(
        family, cores, clock_mhz, l2_mib, l1_bytes=_MIB - RESERVED_BYTES, l0c_bytes=l0c_bytes
    )


# From CANN's platform files. The 910B4's HBM has half the peak rate of the others'.
_BUILT_IN: Mapping[str, Mapping[str, Any]] = {
    "Ascend910B1": _a2("Ascend910B", 24, 1850),
    "Ascend910B2": _a2("Ascend910B", 24, 1800),
    "Ascend910B2C": _a2("Ascend910B", 24, 1800),
    "Ascend910B3": _a2("Ascend910B", 20, 1800),
    "Ascend910B4": _a2("Ascend910B", 20, 1500, 96, hbm_gb_s=700),
    "Ascend910B4-1": _a2("Ascend910B", 20, 1500, 168),
    "Ascend910_9362": _a2("Ascend910_93", 20, 1500, 168),
    "Ascend910_9363": _a2("Ascend910_93", 20, 1500, 168),
    "Ascend910_9372": _a2("Ascend910_93", 20, 1800),
    "Ascend910_9381": _a2("Ascend910_93", 24, 1800),
    "Ascend910_9382": _a2("Ascend910_93", 24, 1800),
    "Ascend910_9391": _a2("Ascend910_93", 24, 1850),
    "Ascend910_9392": _a2("Ascend910_93", 24, 1850),
    "Ascend910A": _older("Ascend910", 32, 1000, 32, 262144),
    "Ascend310P1": _older("Ascend310P", 10, 1060, 16, 262144),
    "Ascend310P3": _older("Ascend310P", 8, 1060, 16, 262144),
    "Ascend310B1": _older("Ascend310B", 1, 1224, 4, 131072),
    "Ascend310B4": _older("Ascend310B", 1, 500, 4, 131072),
}
CHIPS = {name: Chip(name=name, **parameters) for name, parameters in _BUILT_IN.items()}


def chip_named(name: str) -> Chip:
    """A built-in chip, by CANN's name for it in any letter case."""
    return CHIPS[known_name(name, CHIPS, "chip")]
