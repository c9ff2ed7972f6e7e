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

    def wait(of_dy: Num, of_x: Num, dy_window: Num, x_window: Num) -> Num:
        """Each window is how long before its use a chunk can be asked for."""
        hidden = minimum(x_window, of_x + minimum(of_dy, dy_window))
        return excess(of_dy + of_x, hidden + steps.slack)

    def alone(fetch: Num, window: Num) -> Num:
        return excess(fetch, window + steps.slack)

    # Within a tile.
    dy_later, x_later = (fetch.passes * (fetch.chunks - 1) for fetch in (dy, x))
    dy_mean = floor_div(excess(dy.cycles, dy.passes * dy.first_cycles), dy_later)
    x_mean = floor_div(excess(x.cycles, x.passes * x.first_cycles), x_later)
    together = minimum(dy_later, x_later)
    # A longer chunk of x does not wait for dy's slot, only for dy's last fetch to leave the queue.
    early = dy.double * excess(use, dy_mean)
    x_window = x.double * minimum(x_use, use + early)
    within = together * wait(dy_mean, x_mean, dy.double * use, x_window)
    within += excess(dy_later, together) * alone(dy_mean, dy.double * dy_use)
    within += excess(x_later, together) * alone(x_mean, x.double * x_use)

    # At its start, where the last chunk may have been short, and the slot may be the same again.
    together = minimum(dy.passes, x.passes)
    dy_behind, x_behind = (where(f.double, f.clashes, f.passes) for f in (dy, x))
    after_x = minimum(x_behind, together)
    after_dy = minimum(dy_behind, together - after_x)
    firsts = dy.first_cycles, x.first_cycles
    x_window = where(dy.passes < x.passes, x_tail, minimum(x_tail, tail + early))
    start = after_x * wait(*firsts, 0, 0) + after_dy * wait(*firsts, 0, x_window)
    start += excess(together, after_x + after_dy) * wait(*firsts, dy_tail, x_window)
    per_start = start // together
    for fetch, behind, window in ((dy, dy_behind, dy_tail), (x, x_behind, x_tail)):
        own = excess(fetch.passes, together)
        late = minimum(excess(behind, together), own)
        start += late * alone(fetch.first_cycles, 0)
        start += excess(own, late) * alone(fetch.first_cycles, window)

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
