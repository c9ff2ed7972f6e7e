"""Forward Conv3D as a `Kernel`."""

from tilesat.models.conv3d import legality
from tilesat.models.conv3d import tiling as fields_of
from tilesat.models.conv3d.cost import cost
from tilesat.models.conv3d.geometry import OPS_NN, Geometry
from tilesat.models.conv3d.rules import RULES
from tilesat.models.conv3d.space import declare
from tilesat.models.kernel import Kernel, Operator


class Conv3dKernel(Kernel):
    rules = RULES
    name = "Conv3DV2"

    def __init__(self, problem, chip, target):
        super().__init__(problem, chip)
        self.geometry = Geometry(problem, chip, target or OPS_NN)

    def declare(self, space):
        return declare(self.geometry, space)

    def free_fields(self, tiling):
        return fields_of.free_fields(self.geometry, tiling)

    def read(self, fields):
        return fields_of.read(self.geometry, fields)

    all_fields = free_fields

    def range_checks(self, fields):
        return legality.range_checks(self.geometry, fields)

    def checks(self, tiling):
        return legality.checks(self.geometry, tiling)

    def walked_checks(self, tiling):
        return legality.walked_checks(self.geometry, tiling)

    def cost(self, tiling):
        return cost(self.geometry, tiling)

    counters = baseline = loop_nest = cube_macs = None


OPERATOR = Operator(Conv3dKernel, None, RULES)
