"""Every reader of the expression language gives the same value."""

import random
import time
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from tilesat.models import expr as e
from tilesat.models.space import Space
from tilesat.solver.arithmetic import HIGH, LOW
from tilesat.solver.boxes import Ladder
from tilesat.solver.cpsat import CpSatModel
from tilesat.solver.intervals import Evaluator

DOMAINS = [(1, 2, 3, 5, 8), (-4, -1, 0, 6), (False, True), (16, 32, 48)]
BINARY = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a % e.maximum(b, 1),
    lambda a, b: a <= b,
    lambda a, b: a > b,
    lambda a, b: e.gcd(e.maximum(a, 1), e.maximum(b, 1)),
    lambda a, b: e.round_up(a, e.maximum(b, 1)),
    lambda a, b: e.implied(a, at_least=e.minimum(a, b), at_most=e.maximum(a, b)),
    e.floor_div,
    e.ceil_div,
    e.divides,
    e.minimum,
    e.maximum,
    e.excess,
    e.eq,
    e.all_of,
    e.any_of,
    e.implies,
]


def random_formula(rng, depth):
    if depth == 0:
        position, constant = rng.randrange(len(DOMAINS)), rng.randint(-3, 17)
        leaves = [
            lambda xs: constant,
            lambda xs: e.tabulate(lambda a, b: (a * a + b) % 7, xs[0], xs[position]),
            *[lambda xs: xs[position]] * 3,
        ]
        return rng.choice(leaves)
    a, b, c = (random_formula(rng, depth - 1) for _ in range(3))
    if rng.random() < 0.15:
        return lambda xs: e.where(e.not_(a(xs)), b(xs), c(xs))
    operation = rng.choice(BINARY)
    return lambda xs: operation(a(xs), b(xs))


def built(seed):
    formula = random_formula(random.Random(seed), 3)
    space = Space()
    variables = [space.choose(f"x{i}", domain) for i, domain in enumerate(DOMAINS)]
    expected = np.array([formula(point) for point in product(*DOMAINS)], dtype=np.int64)
    return space, variables, formula(variables), expected


@pytest.mark.parametrize("seed", range(150))
def test_intervals_enclose_the_values_and_end_exact(seed):
    space, _, node, expected = built(seed)
    ladder = Ladder(space.variables, widest_shared_rung=1)
    evaluator = Evaluator(space.pool, [(node, LOW), (node, HIGH)])
    boxes = ladder.root()
    for level in range(len(ladder.stages)):
        low, high = evaluator.program(ladder.stages[level]).run(boxes)
        within = expected.reshape(boxes.shape[1], -1)
        assert (low <= within.min(axis=1)).all()
        assert (high >= within.max(axis=1)).all()
        if level < len(ladder.rungs):
            boxes, _ = ladder.rungs[level].refine(boxes)
    assert (low == expected).all()
    assert (high == expected).all()
    for end in (LOW, HIGH):
        (alone,) = Evaluator(space.pool, [(node, end)]).program(ladder.stages[-1]).run(boxes)
        assert (alone == expected).all()


@pytest.mark.parametrize("seed", range(150))
def test_a_program_slimmed_for_one_box_still_encloses_the_others(seed):
    space, _, node, expected = built(seed)
    ladder = Ladder(space.variables, widest_shared_rung=1)
    evaluator = Evaluator(space.pool, [(node, LOW), (node, HIGH)])
    boxes = ladder.root()
    for rung, stage in zip(ladder.rungs, ladder.stages[1:], strict=True):
        boxes, _ = rung.refine(boxes)
        whole, sample = evaluator.program(stage), boxes[:, [seed % boxes.shape[1]]]
        slim = whole.slimmed(sample)
        low, high = slim.run(boxes)
        within = expected.reshape(boxes.shape[1], -1)
        assert (low <= within.min(axis=1)).all()
        assert (high >= within.max(axis=1)).all()
        assert (slim.table(sample) == whole.table(sample)).all()
    assert (low == expected).all()


def test_slimming_drops_a_term_that_never_decides():
    space = Space()
    size, other = space.choose("size", range(1, 100)), space.choose("other", range(1, 100))
    goal = e.maximum(size * 10, size * size // 200 + other)
    ladder = Ladder(space.variables)
    boxes, _ = ladder.rungs[0].refine(ladder.root())
    whole = Evaluator(space.pool, [(goal, LOW)]).program(ladder.stages[1])
    calls = [step[0] for step in whole.slimmed(boxes).steps if step[0]]
    assert calls == [np.multiply, np.maximum]


@pytest.mark.parametrize("seed", range(80))
def test_cpsat_finds_the_same_extremes(seed):
    space, _, node, expected = built(seed)
    for sign, extreme in ((1, expected.min()), (-1, expected.max())):
        cpsat = CpSatModel(SimpleNamespace(space=space, fields={"value": node + 0}))
        cpsat.model.minimize(sign * cpsat.term(node * 2))
        answer = cpsat.run(time.monotonic() + 10, walked_checks=False)
        assert (answer.proved, answer.fields["value"]) == (True, extreme)


def test_an_expression_cannot_be_branched_on():
    with pytest.raises(TypeError, match="no truth value"):
        bool(Space().flag("x"))


def test_long_variables_are_cut_down_to_single_options():
    space = Space()
    space.choose("long", range(30_000))
    ladder = Ladder(space.variables)
    boxes = ladder.root()
    for rung in ladder.rungs:
        boxes, _ = rung.refine(boxes)
    assert len(ladder.rungs) > 1
    assert boxes[0].tolist() == list(range(30_000))
