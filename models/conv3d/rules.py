"""The forward kernel's named rules."""

from tilesat.models.load3d import SMALLER_WINDOW, WINDOW_RULES
from tilesat.models.rules import DERIVED_FIELD, FIELD_RANGE, Rulebook

RULES = Rulebook([FIELD_RANGE, *WINDOW_RULES])

LOAD3D_KERNEL_AREA = RULES.add(
    "load3d-kernel-area", "One slab's reduction length is at most 65535.", SMALLER_WINDOW
)
L0_GRANULE = RULES.add("l0-granule", "mL0, nL0 and kL0 are whole fractals.")
L1_GRANULE = RULES.add("l1-granule", "kAL1 is whole slabs; kBL1 and nBL1 are whole fractals.")
KAL1_DEPTH = RULES.add(
    "kal1-depth", "An input chunk crosses depth taps only where their planes lie side by side."
)
KL0_DIVIDES_KAL1 = RULES.add("kl0-divides-kal1", "No step runs past the end of its input chunk.")
KL0_DIVIDES_KBL1 = RULES.add("kl0-divides-kbl1", "No step runs past the end of its weight chunk.")
ML0_DIVIDES_MAL1 = RULES.add("ml0-divides-mal1", "An M block is whole tiles, or the whole slice.")
NL0_DIVIDES_NBL1 = RULES.add("nl0-divides-nbl1", "An N block is whole tiles, or the whole slice.")
WEIGHT_WIDTH = RULES.add(
    "weight-width", "A weight fetched as one run is exactly as wide as the padded tensor."
)
L0A_CAPACITY = RULES.add(
    "l0a-capacity",
    "A step's input fits L0A, or half of it with ping-pong.",
    "a smaller mL0 or kL0, or a larger L0A",
)
L0B_CAPACITY = RULES.add(
    "l0b-capacity",
    "A step's weight fits L0B, or half of it with ping-pong.",
    "a smaller nL0 or kL0, or a larger L0B",
)
L0C_CAPACITY = RULES.add(
    "l0c-capacity", "The result tiles fit L0C.", "a smaller mL0 or nL0, or a larger L0C"
)
L1_CAPACITY = RULES.add(
    "l1-capacity",
    "The input, weight and bias slots fit L1.",
    "cut the input into narrower strips, or use a larger L1",
)
BIAS_TABLE = RULES.add("bias-table", "A tile's bias fits the bias table.", "a smaller nL0")
L0A_ONLY_PINGPONG = RULES.add(
    "l0a-only-pingpong", "Ping-pong of L0A alone lets L0B be refilled while it is being read."
)
L0B_ONLY_PINGPONG = RULES.add(
    "l0b-only-pingpong", "Under bypass, ping-pong of L0B alone hangs a core that has one depth."
)
BYPASS_BL1_DOUBLE = RULES.add(
    "bypass-bl1-double", "Under bypass there is no weight slot to prefetch into."
)
PREFETCH_KBL1 = RULES.add("prefetch-kbl1", "A prefetched weight has chunks of equal length.")
LOAD3D_K_START = RULES.add("load3d-k-start", "Load3D's start within a chunk is at most 65535.")
CHANNEL_BLOCKS = RULES.add(
    "channel-blocks", "A chunk's channels and blocks fit their instruction fields."
)
LOAD3D_M_START = RULES.add("load3d-m-start", "Load3D's start within an M block is at most 32767.")
WEIGHT_STRIDE = RULES.add(
    "weight-stride", "The gap between the bursts of a weight fetch is at most 65535."
)
M_TAIL = RULES.add("m-tail", "In asc-devkit, the last M block of several tiles holds a whole tile.")
CORE_COUNT = RULES.add(
    "core-count", "The five dims are positive and their product fits the chip's cores."
)
GROUP_DIM = RULES.add("group-dim", "Without groups, groupDim is 1.")
N_SHARE = RULES.add("n-share", "Each core's channels start on a block, and the last core has some.")
SINGLE_CORE = RULES.add("single-core", "The singleCore fields equal the shares that the dims give.")
LAST_GROUP_SLOT = RULES.add("last-group-slot", "The short last group's weight chunk fits the slot.")
LAST_GROUP_STEP = RULES.add(
    "last-group-step", "No step of the short last group runs past its chunk."
)
LAST_GROUP_TAPS = RULES.add(
    "last-group-taps", "Weight loads near the short last group keep to depth taps."
)
LAST_GROUP_WIDTH = RULES.add(
    "last-group-width", "The width that a core derives for the short last group is its real one."
)
POINTWISE_BYPASS = RULES.add("pointwise-bypass", "The pointwise kernel has no bypass.")
POINTWISE_CIN = RULES.add(
    "pointwise-cin", "With the tails that a bank entry gets, a pointwise cin is whole blocks."
)
POINTWISE_BIAS = RULES.add(
    "pointwise-bias",
    "A pointwise bias loaded per tile is not read past its end.",
    "set biasFullLoadFlag",
    harmless=True,
)

RULES.append(DERIVED_FIELD)
