import numpy as np
import pytest

from tilesat.models.errors import InputError
from tilesat.models.replay.memory import Memory
from tilesat.models.replay.outcome import ReplayFault
from tilesat.models.replay.tensors import operand, require_replayable


def test_a_memory_holds_exactly_its_capacity():
    memory = Memory("L1", 1024)
    assert len(memory.allocate("input", 512, 2, slots=2)) == 2
    with pytest.raises(ReplayFault, match="L1: the bias ends at byte 1,056 of 1,024"):
        memory.allocate("bias", 2, 2)


@pytest.mark.parametrize(
    ("size", "offset", "fault"),
    [(257, 0, "reaches byte 514 of 512"), (16, 8, "boundary"), (16, -16, "reaches")],
)
def test_a_buffer_faults_on_overrun_and_misalignment(size, offset, fault):
    (buffer,) = Memory("L0A", 512).allocate("tile", 512, 2)
    assert buffer.read(16, 16).shape == (16, 16)
    with pytest.raises(ReplayFault, match=fault):
        buffer.write(size, offset=offset)


def test_stale_contents_are_poison():
    (buffer,) = Memory("L0A", 512).allocate("tile", 512, 2)
    buffer.write(16, offset=16)[:] = 1
    assert np.isnan(buffer.read(48)).tolist() == [True] * 16 + [False] * 16 + [True] * 16
    buffer.poison()
    assert np.isnan(buffer.read(256)).all()


def test_operands_are_seeded_small_and_never_zero():
    assert np.array_equal(operand((50, 4), 1), operand((50, 4), 1))
    assert set(operand((50, 4), 1).flat) == {-3, -2, -1, 1, 2, 3}


def test_the_limit_on_tensors():
    require_replayable(input=(2**13, 2**13))
    with pytest.raises(InputError, match="the output has 67,108,865 elements"):
        require_replayable(input=(1,), output=(2**26 + 1,))
