import subprocess
import sys

from support import ROOT


def test_mutated_files_give_no_traceback_or_hang(tmp_path):
    # In a process of its own, which also shows a crash in ONNX's native code.
    command = [
        sys.executable,
        ROOT / "benchmarks/fuzz_readers.py",
        "--inputs=1500",
        "--keep",
        tmp_path,
    ]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert all(f" {outcome}\n" in run.stdout for outcome in ("read", "partly read", "refused"))
