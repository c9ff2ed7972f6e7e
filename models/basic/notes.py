"""What to know before acting on a tiling for the basic API."""

from tilesat.models.basic.admission import tiler_refusal
from tilesat.models.basic.geometry import Geometry


def notes(geometry: Geometry) -> list[str]:
    found = [
        "The basic API is deprecated. The time covers one core from L1 to L0C: the caller "
        "fetches the operands and moves the result out."
    ]
    if geometry.on_a2:
        found.append("CANN documents this API as unsupported on the 910B, though it compiles.")
    else:
        found.append("The timing constants are the 910B's; none was measured on this chip.")
    if reason := tiler_refusal(geometry.problem, geometry.chip):
        found.append(
            f"In a CPU debug build CANN's check ({reason}) makes this call return at once, "
            "whatever the tiling. Device builds have no such check."
        )
    return found
