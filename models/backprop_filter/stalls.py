"""How long the cube waits for L1.

Fetches share one queue, x before dy, and with two slots each runs beside the use of the chunk
before it. So time is a sum over chunks of the longer of that use and the next fetch.
"""

from typing import NamedTuple

from tilesat.models.backprop_filter.fetches import Fetch
from tilesat.models.backprop_filter.steps import Steps
from tilesat.models.expr import Num, excess, floor_div, maximum, minimum, where


class Stalls(NamedTuple):
    cycles: Num
    """In a full row slice, over all channel slices."""
    per_start: Num
    """The part that the first tile of a call waits."""


def stalls(dy: Fetch, x: Fetch, steps: Steps) -> Stalls:
    (dy_use, dy_tail), (x_use, x_tail) = _uses(dy, steps), _uses(x, steps)
    use, tail = minimum(dy_use, x_use), minimum(dy_tail, x_tail)

    def wait(of_dy: Num, of_x: Num, window: Num, dy_ahead: Num, x_ahead: Num) -> Num:
        hidden = x_ahead * minimum(window, of_x + dy_ahead * of_dy)
        return excess(of_dy + of_x, hidden + steps.slack)

    def alone(fetch: Num, window: Num, ahead: Num) -> Num:
        return excess(fetch, ahead * window + steps.slack)

    # Within a tile.
    dy_later, x_later = (fetch.passes * (fetch.chunks - 1) for fetch in (dy, x))
    dy_mean = floor_div(excess(dy.cycles, dy.passes * dy.first_cycles), dy_later)
    x_mean = floor_div(excess(x.cycles, x.passes * x.first_cycles), x_later)
    together = minimum(dy_later, x_later)
    # The longer chunk of x need not wait for dy's slot, so it can start as soon as the queue is free.
    early = dy.double * minimum(excess(use, dy_mean), excess(x_use, use))
    within = together * wait(dy_mean, x_mean, use + early, dy.double, x.double)
    within += excess(dy_later, together) * alone(dy_mean, use, dy.double)
    within += excess(x_later, together) * alone(x_mean, use, x.double)

    # At its start, where the last chunk may have been short, and the slot may be the same again.
    together = minimum(dy.passes, x.passes)
    dy_behind, x_behind = (where(f.double, f.clashes, f.passes) for f in (dy, x))
    after_x = minimum(x_behind, together)
    after_dy = minimum(dy_behind, together - after_x)
    firsts = dy.first_cycles, x.first_cycles, tail
    start = after_x * wait(*firsts, False, False) + after_dy * wait(*firsts, False, True)
    start += excess(together, after_x + after_dy) * wait(*firsts, True, True)
    per_start = start // together
    for fetch, behind in ((dy, dy_behind), (x, x_behind)):
        own = excess(fetch.passes, together)
        late = minimum(excess(behind, together), own)
        start += late * alone(fetch.first_cycles, tail, False)
        start += excess(own, late) * alone(fetch.first_cycles, tail, True)

    # While a lone L0C slot is written out, the first two chunks can arrive.
    second = dy.double * x.double * floor_div(within, maximum(dy.chunks, x.chunks) - 1)
    return Stalls(excess(within + start, minimum(steps.write_wait, start + second)), per_start)


def _uses(fetch: Fetch, steps: Steps) -> tuple[Num, Num]:
    """For how long a full chunk, and the last one, are in use."""
    whole_pass = steps.run // fetch.passes
    last_steps = (steps.count - 1) % fetch.steps
    several = fetch.chunks > 1
    return (
        where(several, fetch.steps * steps.pace, whole_pass),
        where(several, last_steps * steps.pace + steps.last_pace, whole_pass),
    )
