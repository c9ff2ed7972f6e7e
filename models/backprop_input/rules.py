"""The named rules of the input-gradient kernel."""

from tilesat.models.rules import DERIVED_FIELD, FIELD_RANGE, Rulebook

RULES = Rulebook([FIELD_RANGE])
_NARROWER = "split the layer into narrower ones"

STEP_MN = RULES.add("step-mn", "stepM and stepN are 1: L1 holds the operands of one tile.")
TASK_ROWS = RULES.add("task-rows", "A task is whole rows of dx, or the whole plane.")
TASK_CHANNELS = RULES.add("task-channels", "A task is whole channel blocks.")
BASE_ALIGNMENT = RULES.add("base-alignment", "baseM, baseN and baseK are multiples of c0.")
BASE_K_STRADDLES = RULES.add(
    "base-k-straddles", "A step lies within one slab or takes whole slabs, unless it is the last."
)
STEP_KA_ALIGNMENT = RULES.add("step-ka-alignment", "A chunk of dy is whole slabs.")
STEP_KB_ALIGNMENT = RULES.add(
    "step-kb-alignment", "A chunk of the weights is whole slabs, or the whole pass."
)
L1_OVERFLOW = RULES.add(
    "l1-overflow",
    "The buffers of dy, in whole rows with their inserted zeros, and of the weights fit L1.",
    _NARROWER + ", or use a smaller kernel or a larger L1",
)
L0A_OVERFLOW = RULES.add(
    "l0a-overflow",
    "A step's dy fits L0A, or half of it with ping-pong.",
    "a smaller baseM or baseK, or a larger L0A",
)
L0B_OVERFLOW = RULES.add(
    "l0b-overflow",
    "A step's weights fit L0B, or half of it with ping-pong.",
    "a smaller baseN or baseK, or a larger L0B",
)
L0C_OVERFLOW = RULES.add(
    "l0c-overflow",
    "The tiles fit L0C; in float32 also when padded to whole fractals.",
    "a smaller baseM or baseN, or a larger L0C",
)
LOAD3D_K_RANGE = RULES.add(
    "load3d-k-range", "Load3D takes channel counts and offsets into a chunk up to 65535."
)
BURST_COUNT_RANGE = RULES.add(
    "burst-count-range",
    "A copy of dy has at most 4095 bursts: positions of a strided row, or slabs of a chunk.",
    _NARROWER,
)
DILATION_RANGE = RULES.add(
    "dilation-range",
    "Load3D takes height and width dilations up to 255.",
    "split the layer into ones with a smaller dilation",
)
BACKPROP_PAD_RANGE = RULES.add(
    "backprop-pad-range",
    "Load3D pads the end of dy's height and width by up to 255.",
    "crop the part of the input that no window reads, or use a smaller window",
)
OUTPUT_NOT_CLEARED = RULES.add(
    "output-not-cleared",
    "Every plane of dx is reached by a depth tap, or dx is cleared first.",
    "an output_padding below the stride",
)
FP32_CHUNK_PARITY = RULES.add(
    "fp32-chunk-parity",
    "In float32, an even number of weight chunks of odd length does not end in an even one.",
)
FP32_TAIL_PARITY = RULES.add(
    "fp32-tail-parity",
    "In float32, an even number of steps does not overshoot the pass by an odd number of slabs.",
)
CORE_COUNT = RULES.add("core-count", "blockDim is at most the chip's cores and the tasks.")
RULES.append(DERIVED_FIELD)
