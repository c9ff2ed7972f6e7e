"""How the replays lay a tensor's channels out in L1."""

import numpy as np

from tilesat.models.replay.memory import Values
from tilesat.models.replay.tensors import Operand, padded


def in_channel_blocks(part: Operand, blocks: int, block_channels: int) -> Values:
    """[channel, ...] as [block, ..., channel within the block], completed with zeros."""
    others = part.shape[1:]
    whole = padded(part, (blocks * block_channels, *others))
    return np.moveaxis(whole.reshape(blocks, block_channels, *others), 1, -1)
