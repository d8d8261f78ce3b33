"""How soon an answer comes from a new process, with compiled programs and files in their caches."""

import json
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.commands import write_inputs
from benchmarks.common import print_header, print_row
from benchmarks.processes import Finished, command, python

DETR, OWL, TURNS = "facebook/detr-resnet-50", "google/owlvit-base-patch32", 3
PEER = """
import sys, torch, transformers as hf; from PIL import Image
name, image = sys.argv[1], Image.open(sys.argv[2]).convert("RGB")
kind = hf.{model}.from_pretrained(name, local_files_only=True)
processor = hf.AutoProcessor.from_pretrained(name, local_files_only=True)
with torch.inference_mode():
    outputs = kind(**processor(images=image, return_tensors="pt", {more}))
finish = getattr(processor, "image_processor", processor).post_process_object_detection
print(finish(outputs, 0.5, [image.size[::-1]]))
"""


def median(call: Callable[[], Finished]) -> Finished:
    call()
    turns = [call() for _ in range(TURNS)]
    return Finished(*(statistics.median(each[i] for each in turns) for i in range(2)), "")


def first_step(folder: Path) -> Finished:
    """The log's clock starts once the arguments are parsed, which takes as long as `--help`."""
    out = Path(tempfile.mkdtemp(dir=folder))
    whole = command("train", "quickstart", "--out", out, "steps=1", cache=folder)
    first = json.loads((out / "metrics.jsonl").read_text().splitlines()[0])
    return whole._replace(seconds=command("--help").seconds + first["seconds"])


def run(rng: np.random.Generator) -> None:
    print_header("New process", "jaxdet, s", "MB", "transformers, s", "MB", "Ratio")

    def row(name: str, ours: Finished, theirs: Finished | None = None) -> None:
        cells = [f"{ours.seconds:.2f}", f"{ours.megabytes:.0f}", "", "", ""]
        if theirs:
            ratio = theirs.seconds / ours.seconds
            cells[2:] = f"{theirs.seconds:.2f}", f"{theirs.megabytes:.0f}", f"{ratio:.2f}x"
        print_row(name, *cells)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_inputs(folder / "data", 1, rng)
        photo = next((folder / "data/val").iterdir())
        row("`--help`", median(lambda: command("--help")))
        row("`train quickstart`, to its first step", median(lambda: first_step(folder)))
        row(
            "`predict`, DETR-R50, one image",
            median(lambda: command("predict", DETR, photo, cache=folder)),
            median(
                lambda: python(PEER.format(model="DetrForObjectDetection", more=""), (DETR, photo))
            ),
        )
        peer = PEER.format(model="OwlViTForObjectDetection", more="text=[['cat']]")
        row(
            "`predict`, OWL-ViT, one image",
            median(lambda: command("predict", OWL, photo, "--prompt", "cat", cache=folder)),
            median(lambda: python(peer, (OWL, photo))),
        )
