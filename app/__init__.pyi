from .calibrating import Calibration, calibrate
from .estimating import Estimate, estimate
from .exporting import ExportedLayer, export
from .formats.chipfile import load_chip
from .formats.read import from_torch, read_records
from .models.chip import CHIPS, YARDSTICK, Chip
from .models.errors import InputError
from .models.problem import (
    Conv2d,
    Conv3d,
    Conv3dBackpropFilter,
    Conv3dBackpropInput,
    Conv3dTranspose,
    Gemm,
    Problem,
    Slice,
    problem_from_record,
)
from .options import Options
from .pareto import Front, pareto_front
from .records import BadRecord, Record
from .replaying import Replayed, replay
from .report.page import write_report
from .results import Solution, Verdict
from .solving import cpsat_model, solve
from .study.definition import read_study
from .study.running import run_study
from .training import gradients
from .verifying import heuristic, verify

__all__ = [
    "CHIPS",
    "YARDSTICK",
    "BadRecord",
    "Calibration",
    "Chip",
    "Conv2d",
    "Conv3d",
    "Conv3dBackpropFilter",
    "Conv3dBackpropInput",
    "Conv3dTranspose",
    "Estimate",
    "ExportedLayer",
    "Front",
    "Gemm",
    "InputError",
    "Options",
    "Problem",
    "Record",
    "Replayed",
    "Slice",
    "Solution",
    "Verdict",
    "calibrate",
    "cpsat_model",
    "estimate",
    "export",
    "from_torch",
    "gradients",
    "heuristic",
    "load_chip",
    "pareto_front",
    "problem_from_record",
    "read_records",
    "read_study",
    "replay",
    "run_study",
    "solve",
    "verify",
    "write_report",
]
