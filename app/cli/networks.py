"""`tilesat networks`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from tilesat.cli.main import OK
from tilesat.cli.running import print_json
from tilesat.formats.read import read_records
from tilesat.records import Record
from tilesat.scenarios import networks

_ORIGINS = {
    "cogvideox-vae-encoder": "diffusers AutoencoderKLCogVideoX; 49 frames of 480x720",
    "hunyuanvideo-vae-decoder": "diffusers AutoencoderKLHunyuanVideo; 65 frames of 256x256",
    "llama-gemm": "transformers LlamaForCausalLM (Llama-3-8B); 4096-token prefill, one decode step",
    "patch-embed": "first layers of Qwen2-VL, Wan 2.1 DiT and VideoMAE-base; five separate cases",
    "r3d18": "torchvision r3d_18; batch 8 of 16x112x112",
    "resnet50": "transformers ResNetModel (v1.5); batch 32 of 224x224",
    "unet3d": "MONAI DynUNet; batch 2 of 128x128x128",
    "wan21-vae-decoder": "diffusers AutoencoderKLWan; 81 frames of 480x832",
    "x3d-m": "pytorchvideo create_x3d; batch 8 of 16x224x224",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON line per network")


def run(arguments: Namespace) -> int:
    summaries = [_summary(name, path) for name, path in networks().items()]
    if arguments.json:
        for summary in summaries:
            print_json(summary)
    else:
        _show(summaries)
    return OK


def _summary(name: str, path: Path) -> dict[str, Any]:
    layers = [record.problem for record in read_records(path) if isinstance(record, Record)]
    return {
        "name": name,
        "layers": len(layers),
        "calls": sum(layer.count for layer in layers),
        "gmac": round(sum(layer.count * layer.macs for layer in layers) / 1e9),
        "origin": _ORIGINS.get(name, ""),
    }


def _show(summaries: list[dict[str, Any]]) -> None:
    from rich.table import Column, Table

    from tilesat.display.text import console

    numbers = (Column(title, justify="right") for title in ("layers", "calls", "GMAC"))
    table = Table(
        Column("network", no_wrap=True), *numbers, "traced from", box=None, pad_edge=False
    )
    for summary in summaries:
        counts = (f"{summary[key]:,}" for key in ("layers", "calls", "gmac"))
        table.add_row(summary["name"], *counts, summary["origin"])
    console().print(table)
    console().print("\nA name stands in for a file: tilesat solve wan21-vae-decoder")
