"""docs/inputs.md states the limits that the code keeps."""

import re

import pytest

from support import ROOT
from tilesat.formats import chipfile, jsontext, layerlist, source, table
from tilesat.models import limits
from tilesat.models.errors import InputError
from tilesat.models.problem import problem_from_record

PAGE = (ROOT / "docs/inputs.md").read_text()
STATED = dict(re.findall(r"^\| (.+?) \| (\d.*) \|$", PAGE.partition("## Limits")[2], re.MULTILINE))
CONV = {"cin": 1, "cout": 1, "input": [1, 1, 1], "kernel": 1}
GEMM = {"op": "gemm", "m": 1, "n": 1, "k": 1}
# For each row of the table of problems, the problems that have a given size there.
SIZED = {
    "`batch`": lambda n: [CONV | {"batch": n}, GEMM | {"batch": n}],
    "`cin`, `cout`": lambda n: [CONV | {"cin": n}, CONV | {"cout": n}],
    "depth with its pad; `output_padding`": lambda n: [
        CONV | {"input": [n - 2, 1, 1], "pad": 1},
        CONV | {"op": "conv3d_transpose", "output_padding": n},
    ],
    "height or width with its pad; `stride`; `dilation`": lambda n: [
        CONV | {"input": [1, n - 2, 1], "pad": 1},
        CONV | {"input": [1, 1, n - 2], "pad": 1},
        CONV | {"stride": n},
        CONV | {"dilation": n},
    ],
    "height times width": lambda n: [CONV | {"input": [1, 2**10, -(-n // 2**10)]}],
    "height times `cin` of an input gradient, or `cout` of a transpose": lambda n: [
        CONV | {"op": "conv3d_backprop_input", "cin": 2**18, "input": [1, -(-n // 2**18), 1]},
        CONV | {"op": "conv3d_transpose", "cout": 2**18, "input": [1, -(-n // 2**18) - 1, 1]},
    ],
    "kernel volume": lambda n: [CONV | {"kernel": [1, 1, n]}],
    "`m`, `n`, `k`": lambda n: [GEMM | {key: n} for key in "mnk"],
    "multiply-adds, with channels padded to 16": lambda n: [
        GEMM | {"m": 2**20, "n": 2**20, "k": -(-n // 2**40)},
        CONV | {"batch": 2**18, "input": [1, 2**10, 2**10], "cin": -(-n // 2**42)},
    ],
}


def test_the_limits_of_files():
    assert {row: most for row, most in STATED.items() if row not in SIZED} == {
        "text": f"{source.LARGEST_TEXT / 2**20:g} MiB",
        "TOML": f"{layerlist.LARGEST_TOML:,} characters",
        "ONNX, without external weights": f"{source.LARGEST_MODEL / 2**30:g} GiB",
        "chip file": f"{chipfile.LARGEST_CHIP_FILE / 2**20:g} MiB",
        "records": f"{source.MOST_RECORDS:,}",
        "one JSON object": f"{jsontext.LONGEST_RECORD:,} characters, "
        f"nested {layerlist.DEEPEST_NESTING} deep",
    }
    assert f"up to {table.MOST_TITLE_LINES} lines of titles" in PAGE


@pytest.mark.parametrize("row", SIZED)
def test_a_problem_passes_at_the_stated_limit_and_no_further(row):
    most = 2 ** int(STATED[row].removeprefix("2^"))
    for inside, outside in zip(SIZED[row](most), SIZED[row](most + 1), strict=True):
        limits.require_within_limits(problem_from_record(inside))
        with pytest.raises(InputError, match=f"limit is {most:,}$"):
            limits.require_within_limits(problem_from_record(outside))
