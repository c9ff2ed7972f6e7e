"""The named rules of MatMulV3's base kernel."""

from tilesat.models.rules import DERIVED_FIELD, FIELD_RANGE, Rulebook

RULES = Rulebook([FIELD_RANGE])

CORE_COUNT = RULES.add("core-count", "usedCoreNum is at most the chip's cube cores.")
L0_GRANULE = RULES.add("l0-granule", "baseM, baseN and baseK are whole fractals.")
L0A_CAPACITY = RULES.add(
    "l0a-capacity",
    "A base block of A fits L0A, or half of it when dbL0A and dbL0B are both 2.",
    "a smaller baseM or baseK, or a larger L0A",
)
L0B_CAPACITY = RULES.add(
    "l0b-capacity",
    "A base block of B fits L0B, or half of it when dbL0A and dbL0B are both 2.",
    "a smaller baseN or baseK, or a larger L0B",
)
L0C_CAPACITY = RULES.add(
    "l0c-capacity",
    "dbL0C base blocks of the result fit L0C, at 4 bytes a value.",
    "a smaller baseM or baseN, or a larger L0C",
)
L1_DEPTH = RULES.add("l1-depth", "depthA1 and depthB1 are one or two chunks of base blocks.")
L1_CAPACITY = RULES.add(
    "l1-capacity",
    "The slots of A and B and one tile's bias fit L1.",
    "smaller bases or depths, or a larger L1",
)
BIAS_TABLE = RULES.add(
    "bias-table",
    "A tile's bias fits the bias table, at 4 bytes a value.",
    "a smaller baseN, or a larger bias table",
)
WIDE_CHUNK = RULES.add("wide-chunk", "stepM or stepN is above 1 only if that chunk holds all of K.")
CHUNK_COUNTS_NEST = RULES.add(
    "chunk-counts-nest", "Of the numbers of chunks of A and of B, one divides the other."
)
CHUNK_STEPS_NEST = RULES.add(
    "chunk-steps-nest", "One of stepKa and stepKb divides the other, as K advances by the smaller."
)
ONE_BASE_BLOCK = RULES.add(
    "one-base-block", "A tile is at most one base block: the kernel computes no more of it."
)
L2_GROUPS = RULES.add("l2-groups", "The last group of tiles on each axis is not empty.")
RULES.append(DERIVED_FIELD)
