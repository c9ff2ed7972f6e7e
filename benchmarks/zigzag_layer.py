"""Times ZigZag's default search on one 2D layer, on a core with the 910B's sizes.

Needs `zigzag-dse` but not tilesat. Prints the seconds, without imports.

    python benchmarks/zigzag_layer.py CHANNELS SIDE KERNEL
"""

import json
import logging
import sys
import tempfile
import time
from pathlib import Path

from zigzag.api import get_hardware_performance_zigzag

ARRAY = ["D1", "D2", "D3"]


def memory(size_bytes: int, operands: list[str], bytes_per_cycle: int) -> dict:
    reads = [f"{operand}, tl" for operand in operands] + ["O, th"] * ("O" in operands)
    writes = [f"{operand}, fh" for operand in operands] + ["O, fl"] * ("O" in operands)
    bandwidth = {
        "bandwidth_min": min(256, 8 * bytes_per_cycle),
        "bandwidth_max": 8 * bytes_per_cycle,
    }
    return {
        "size": 8 * size_bytes,
        "r_cost": 1,
        "w_cost": 1,
        "area": 0,
        "latency": 1,
        "operands": operands,
        "ports": [
            {"name": "r_port_1", "type": "read", "allocation": reads, **bandwidth},
            {"name": "w_port_1", "type": "write", "allocation": writes, **bandwidth},
        ],
        "served_dimensions": ARRAY,
    }


CORE = {
    "name": "ascend_910b_core",
    "memories": {
        "l0a": memory(65536, ["I1"], 512),
        "l0b": memory(65536, ["I2"], 512),
        "l0c": memory(131072, ["O"], 1024),
        "l1": memory(524032, ["I1", "I2"], 256),
        "gm": memory(2**33, ["I1", "I2", "O"], 128),
    },
    "operational_array": {"unit_energy": 1, "unit_area": 1, "dimensions": ARRAY, "sizes": [16] * 3},
}
MAPPING = [
    {
        "name": "default",
        "spatial_mapping": {"D1": ["K, 16"], "D2": ["C, 16"], "D3": ["OX, 16"]},
        "memory_operand_links": {"O": "O", "W": "I2", "I": "I1"},
    }
]


def main() -> None:
    channels, side, kernel = map(int, sys.argv[1:])
    layer = {
        "id": 0,
        "operator_type": "Conv",
        "equation": "O[b][k][oy][ox]+=W[k][c][fy][fx]*I[b][c][iy][ix]",
        "dimension_relations": ["ix=1*ox+1*fx", "iy=1*oy+1*fy"],
        "loop_dims": ["B", "K", "C", "OY", "OX", "FY", "FX"],
        "loop_sizes": [1, channels, channels, side, side, kernel, kernel],
        "operand_precision": {"W": 16, "I": 16, "O": 32, "O_final": 16},
        "operand_source": {"I": 0, "W": 0},
    }
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for name, content in (("layer", [layer]), ("core", CORE), ("mapping", MAPPING)):
            paths.append(str(Path(folder, f"{name}.yaml")))
            Path(paths[-1]).write_text(json.dumps(content))
        started = time.perf_counter()
        get_hardware_performance_zigzag(*paths, dump_folder=folder, loma_show_progress_bar=False)
        print(time.perf_counter() - started)


if __name__ == "__main__":
    main()
