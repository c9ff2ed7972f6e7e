"""The named rules of the basic API."""

from tilesat.models.load3d import PAD_BEFOREHAND, SMALLER_STRIDE, SMALLER_WINDOW
from tilesat.models.rules import DERIVED_FIELD, FIELD_RANGE, Rulebook

RULES = Rulebook([FIELD_RANGE])
_SHORTER_K = "split the reduction over several calls that accumulate"

COUT_NOT_ALIGNED = RULES.add(
    "cout-not-aligned", "Conv2D's weight has whole blocks of 16 filters.", "pad cout with zeros"
)
KERNEL_OUT_OF_RANGE = RULES.add(
    "kernel-out-of-range", "The image load takes kernel sides up to 255.", SMALLER_WINDOW
)
STRIDE_OUT_OF_RANGE = RULES.add(
    "stride-out-of-range", "The image load takes strides up to 63.", SMALLER_STRIDE
)
PAD_OUT_OF_RANGE = RULES.add(
    "pad-out-of-range", "The image load pads by up to 255.", PAD_BEFOREHAND
)
DILATION_OUT_OF_RANGE = RULES.add(
    "dilation-out-of-range", "The image load takes dilations up to 255.", SMALLER_WINDOW
)
L0C_OVERFLOW = RULES.add(
    "l0c-overflow", "The whole result fits L0C.", "split the output over several calls"
)
L1_OVERFLOW = RULES.add("l1-overflow", "Both of Gemm's whole operands fit L1.", _SHORTER_K)
MMAD_DTYPE_UNSUPPORTED = RULES.add(
    "mmad-dtype-unsupported", "The 910B's Mmad has no float16 result.", "use a float32 result"
)
BIAS_LOST = RULES.add(
    "bias-lost",
    "Conv2D has no bias, because its first Mmad clears what was written.",
    "add the bias after the call",
)
CIN_NOT_ALIGNED = RULES.add(
    "cin-not-aligned", "Conv2D's input channels are whole blocks.", "pad cin with zeros"
)
WIDTH_EQUALS_KERNEL = RULES.add(
    "width-equals-kernel",
    "An image that is taller than the kernel is not exactly as wide as it.",
    "add a column to the input",
)
FMAP_L1_OVERFLOW = RULES.add(
    "fmap-l1-overflow", "Conv2D's whole image and weight fit L1.", _SHORTER_K
)
LOOP_MODE_UNSUPPORTED = RULES.add(
    "loop-mode-unsupported", "loopMode is 0 or 1; the other modes compute nothing."
)
M_TILE_NOT_WHOLE = RULES.add(
    "m-tile-not-whole", "One tile spans M, since a second one would overwrite L0 while it is read."
)
N_TILE_NOT_WHOLE = RULES.add("n-tile-not-whole", "One tile spans N, for the same reason.")
L0A_OVERFLOW = RULES.add(
    "l0a-overflow", "A step's blocks of A fit L0A.", "a smaller kTileBlock, or fewer rows per call"
)
L0B_OVERFLOW = RULES.add(
    "l0b-overflow",
    "A step's blocks of B fit L0B.",
    "a smaller kTileBlock, or fewer columns per call",
)
MMAD_K_TOO_LARGE = RULES.add(
    "mmad-k-too-large", "One Mmad reduces over at most 4095 elements.", "a smaller kTileBlock"
)
K_TAIL_MISREAD = RULES.add(
    "k-tail-misread",
    "On the 910B, Conv2D's steps are of equal length; a short last one reads the wrong blocks.",
    "a kTileBlock that divides kBlockNum",
)

RULES.append(DERIVED_FIELD)
