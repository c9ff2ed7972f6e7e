"""Near the limits on size, an answer is exact or the problem is refused."""

import pytest

import tilesat

JUST_EXACT = [
    tilesat.Gemm(batch=2**20, m=154, n=186, k=1_672_664),
    tilesat.Conv3dBackpropFilter(
        batch=150_066, cin=123, cout=1, input=(586, 1, 2047), kernel=3, pad=1
    ),
]


@pytest.mark.parametrize("problem", JUST_EXACT, ids=lambda problem: problem.op)
def test_terms_above_cpsats_usual_cut_are_confirmed(problem):
    solution = tilesat.solve(problem, replay=False)
    assert solution.status == "optimal"
    assert tilesat.verify(problem, solution.tiling, solve=False).legal


@pytest.mark.parametrize("time_limit", [0, 30])
def test_terms_that_float64_cannot_hold_are_refused(time_limit):
    problem = tilesat.Gemm(dtype="float32", batch=2**20, m=16, n=256, k=2**24)
    with pytest.raises(tilesat.InputError, match="terms beyond 9,007") as refusal:
        tilesat.solve(problem, time_limit=time_limit)
    assert refusal.value.reason == "too-large"


def test_cpsat_alone_never_calls_a_cut_off_problem_infeasible():
    with pytest.raises(tilesat.InputError, match="terms beyond 1,125"):
        tilesat.solve(JUST_EXACT[0], screen=False, time_limit=2)


def test_a_bad_cpsat_parameter_is_not_blamed_on_the_size():
    with pytest.raises(tilesat.InputError, match=r"cpsat_parameters: .*num_workers"):
        tilesat.solve(tilesat.Gemm(m=64, n=64, k=64), cpsat_parameters={"num_workers": -1})
