"""The order of the variables changes the work of a proof, and never its answer."""

import math

import numpy as np
import pytest

import tilesat
from tilesat.models.registry import kernel_for
from tilesat.models.space import Space
from tilesat.solver.boxes import Ladder
from tilesat.solver.estimating import Estimator
from tilesat.solver.formulation import Formulation
from tilesat.solver.piles import Pile, lowest
from tilesat.solver.screen import Screen

SHAPE = {"cin": 96, "cout": 80, "input": (2, 14, 20), "kernel": 3, "pad": 1}


def screen_of(problem, objective="cycles", incumbent=None):
    model = Formulation(kernel_for(problem), objective=objective)
    return Screen(model, model.measures[objective], model.constraints, incumbent)


def finished(screen):
    while not screen.finished:
        screen.sweep()
    return screen


@pytest.mark.parametrize("objective", ["cycles", "traffic"])
@pytest.mark.parametrize("kind", [tilesat.Conv3d, tilesat.Conv3dBackpropFilter])
def test_every_suggested_order_proves_the_same_optimum(kind, objective):
    screen = finished(screen_of(kind(**SHAPE), objective))
    expected, orders = screen.best, screen.model.space.other_orders
    assert orders
    for order in orders:
        screen.incumbent = None
        screen._begin(screen.sieve.reordered(order))
        assert finished(screen).best == expected


def test_a_new_order_of_the_variables_keeps_the_optimum(monkeypatch):
    layer = tilesat.Conv3dBackpropFilter(cin=64, cout=64, input=(2, 30, 30), kernel=3, pad=1)
    expected = tilesat.solve(layer).cycles
    begin, orders = Screen._begin, []
    monkeypatch.setattr(
        Screen, "_begin", lambda *both: orders.append(both[1].ladder.order) or begin(*both)
    )
    monkeypatch.setattr(Space, "decision_order", property(lambda space: space.variables[::-1]))
    monkeypatch.setattr("tilesat.solver.screen._PATIENCE", 50_000)
    solution = tilesat.solve(layer, time_limit=600)
    assert (solution.status, solution.cycles) == ("optimal", expected)
    assert len(orders) > 1


def test_slimmed_bounds_prove_the_same_optimum(monkeypatch):
    layer = tilesat.Conv3dBackpropFilter(**SHAPE)
    monkeypatch.setattr("tilesat.solver.sieve._WORTH_SLIMMING", math.inf)
    expected = finished(screen_of(layer)).best
    monkeypatch.setattr("tilesat.solver.sieve._WORTH_SLIMMING", 1)
    monkeypatch.setattr("tilesat.solver.sieve._SAMPLE", 3)
    assert finished(screen_of(layer)).best == expected


def test_the_work_that_is_left_is_estimated_within_a_factor_of_two():
    layer = tilesat.Conv3dBackpropFilter(cin=384, cout=384, input=(1, 60, 104), kernel=1)
    screen = screen_of(layer, incumbent=finished(screen_of(layer)).incumbent)
    estimator = Estimator(screen, np.random.default_rng(0))
    in_all = estimator.work(screen.sieve, 3000)
    screen.sweep()
    screen.sweep()
    done, left = screen.boxes_bounded, estimator.work(screen.sieve, 3000, frontier=screen.frontier)
    actual = finished(screen).boxes_bounded
    assert 0.5 < in_all / actual < 2
    assert 0.5 < left / (actual - done) < 2


def test_only_a_term_named_twice_is_decided_in_two_goes():
    space = Space()
    a, b, _ = (space.choose(name, range(1, 30)) for name in "abc")
    space.decide_first(b, a * b, b)
    space.also_try(a)
    assert [variable.name for variable in space.decision_order] == list("babc")
    assert [variable.name for variable in space.other_orders[0]] == list("abbc")


def test_a_size_is_first_narrowed_to_its_number_of_pieces():
    space = Space()
    size = space.choose("size", range(1, 11), cutting=10)
    space.decide_first(size, size)
    coarse = Ladder(space.decision_order).stages[1].starts[0]
    assert (coarse + 1).tolist() == [1, 2, 3, 4, 5, 10]


def test_of_tied_boxes_the_first_are_taken():
    pile = Pile(np.arange(6).reshape(1, 6), np.array([2.0, 1, 2, 0, 2, 3]))
    taken, [others] = lowest([pile], 4)
    assert (taken.boxes.tolist(), others.boxes.tolist()) == ([[0, 1, 2, 3]], [[4, 5]])
