"""The named rules of the weight-gradient kernel."""

from tilesat.models.load3d import WINDOW_RULES
from tilesat.models.rules import DERIVED_FIELD, FIELD_RANGE, Rulebook

RULES = Rulebook([FIELD_RANGE])

BASE_ALIGNMENT = RULES.add(
    "base-alignment", "baseM and baseN are multiples of 16, and baseK of the channel block."
)
SLICE_ALIGNMENT = RULES.add(
    "slice-alignment", "singleCoreCout and singleCoreCin are whole channel blocks."
)
RULES.extend(WINDOW_RULES)
L0A_OVERFLOW = RULES.add(
    "l0a-overflow",
    "A step's dy fits L0A, or half of it with ping-pong.",
    "a smaller baseM or baseK, or a larger L0A",
)
L0B_OVERFLOW = RULES.add(
    "l0b-overflow",
    "A step's x fits L0B, or half of it with ping-pong.",
    "a smaller baseN or baseK, or a larger L0B",
)
L0C_OVERFLOW = RULES.add(
    "l0c-overflow", "The result tiles fit L0C.", "a smaller baseM or baseN, or a larger L0C"
)
L1_OVERFLOW = RULES.add(
    "l1-overflow",
    "The slots of dy and of x, which holds whole input rows, fit L1.",
    "cut the input into narrower strips, or use a larger L1",
)
PADDING_ONLY_CHUNK = RULES.add(
    "padding-only-chunk",
    "No chunk of x starts below the image or ends just above it: its load would be empty.",
    "keep the top and bottom pads below the height of the dilated kernel",
)
BL1_BOUND_TOO_SMALL = RULES.add(
    "bl1-bound-too-small", "The largest chunk of x fits the slot that bl1Bound sizes."
)
RESIDENT_A_UNEVEN = RULES.add(
    "resident-a-uneven",
    "Two resident chunks of dy for a group of several tiles are equally long; if not, the result "
    "is silently wrong.",
)
COPY_ROW_COUNT = RULES.add("copy-row-count", "A row-by-row copy of x has at most 4095 rows.")
LOAD3D_POSITION = RULES.add(
    "load3d-position", "Load3D's first position within a chunk of x is at most 32767."
)
LOAD3D_COLUMN = RULES.add(
    "load3d-column",
    "Load3D's first column and its channel count within a group are at most 65535.",
    "split the layer into ones with a smaller window",
)
CORE_COUNT = RULES.add("core-count", "blockDim is at most the chip's cores.")
RULES.append(DERIVED_FIELD)
