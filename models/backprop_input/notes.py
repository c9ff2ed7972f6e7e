"""What a user should know before acting on a result."""

from tilesat.models.backprop_input.geometry import Geometry
from tilesat.models.expr import align


def cube_macs(geometry: Geometry) -> int:
    """Rows of dx that no row of dy reaches are left out, since the right tiles skip them."""
    height = geometry.height
    rows = min(height.dx, height.dy * height.window)
    plane = align(rows * geometry.width.dx, 16) * align(geometry.channels, 16)
    return geometry.plane_passes * plane * geometry.reduction


def useful_macs(geometry: Geometry) -> int:
    """Depth taps that fall into the pad are skipped, so they are no part of the work."""
    area = geometry.height.dy * geometry.width.dy * geometry.kernel_area
    return min(geometry.plane_passes * area * geometry.cin * geometry.cout, cube_macs(geometry))


def notes(geometry: Geometry) -> list[str]:
    problem = geometry.problem
    found = [_waste(geometry)]
    if problem.bias:
        found.append(
            "The bias is added outside this kernel: the tiling and its time are without it."
            if geometry.is_transpose
            else "The bias plays no part in an input gradient."
        )
    unpadded = not any(problem.sizes("pad"))
    if unpadded and all(
        axis.kernel == axis.window == axis.dx and axis.dy == 1 for axis in geometry.axes
    ):
        columns = geometry.cin * geometry.depth.dx * geometry.positions
        found.append(
            "The kernel covers all of dx, so this is a matrix product, which CANN may route to a "
            f"matmul: try --op gemm --m {problem.batch} --n {columns} --k {geometry.cout}."
        )
    elif geometry.depth.dx == geometry.depth.kernel == 1:
        found.append(
            "If this is a 2D layer, CANN usually runs it on the older Conv2DBackpropInput "
            "operator, which does not take this tiling."
        )
    found.append("CANN does not officially support hand-made tilings in its high-level API.")
    if geometry.is_float32:
        found.append(
            "float32 rests on less evidence: CANN's manual lists only float16 and bfloat16 here."
        )
    return [note for note in found if note]


def _waste(geometry: Geometry) -> str:
    causes = []
    if geometry.inserts_zeros:
        stride = f"{geometry.height.stride}x{geometry.width.stride}"
        causes.append(f"the zeros that a stride of {stride} puts into dy are multiplied too")
    for tensor, channels, granule in (
        ("dx", geometry.cin, 16),
        ("dy", geometry.cout, geometry.block_channels),
    ):
        if channels % granule:
            padded = align(channels, granule)
            causes.append(f"the channels of {tensor} are padded from {channels} to {padded}")
    if not causes:
        return ""
    share = 100 * useful_macs(geometry) / max(cube_macs(geometry), 1)
    figure = f"{share:.0f}" if share >= 10 else f"{share:.2g}"
    return f"{figure}% of the cube's work is useful, whatever the tiling: {'; '.join(causes)}."
