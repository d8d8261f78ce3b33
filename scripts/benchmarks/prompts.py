"""OWL-ViT over a folder of files, beside transformers.

The images are those under JAXDET_TEST_DATA, or else noise. The weights are the published ones, or
random where HF_HUB_OFFLINE=1. Both sides are checked to find the same best score.
"""

import os
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import islice, product
from pathlib import Path

import huggingface_hub
import numpy as np
import torch
import transformers as hf
from PIL import Image

import jaxdet
from benchmarks.common import (
    has_bfloat16_units,
    median_seconds,
    print_header,
    print_row,
    seconds,
    torch_device,
)
from benchmarks.step import configure_peers
from jaxdet.data.paths import image_files
from jaxdet.prompting.tokens import spelling_tokenizer

MODEL, FEW, MANY = "google/owlvit-base-patch32", 80, 1200
COLOURS = """
red green blue black white grey brown pink old new big small wet tall toy
""".split()  # noqa: SIM905
THINGS = """
man woman child bike car bus train truck boat bench bird cat dog horse sheep cow bear bag tie kite
ball bat glove bottle glass cup fork knife spoon bowl apple pizza cake chair couch plant bed table
sink oven book clock vase phone laptop mouse lamp door window sign tree hat shoe shirt wheel box
pot pan plate rug towel fence rock flag pole shelf desk pillow basket bread lemon onion toilet
mirror brush pen key coat sock rope
""".split()  # noqa: SIM905


def published(scratch: Path) -> str:
    if not huggingface_hub.is_offline_mode():
        return MODEL
    words = spelling_tokenizer().get_vocab()
    tokenizer = hf.CLIPTokenizer(words, [], pad_token="!", model_max_length=16)
    hf.OwlViTProcessor(hf.OwlViTImageProcessor(), tokenizer).save_pretrained(scratch)
    model = hf.OwlViTForObjectDetection(hf.OwlViTConfig())
    for layer in model.class_head.logit_shift, model.class_head.logit_scale:
        torch.nn.init.zeros_(layer.weight)  # or else every score is 1
    model.save_pretrained(scratch)
    return str(scratch)


def pictures(rng: np.random.Generator, count: int, scratch: Path) -> list[Path]:
    if "JAXDET_TEST_DATA" in os.environ:
        files = image_files(Path(os.environ["JAXDET_TEST_DATA"], "coco_val2017_74"))
        return [files[index] for index in rng.permutation(len(files))[:count]]
    for index in range(count):
        coarse = Image.fromarray(rng.integers(256, size=(60, 80, 3), dtype="uint8"))
        coarse.resize((640, 480)).save(scratch / f"{index}.jpg")
    return image_files(scratch)


def peers(source: str, files: list[Path], kind: torch.dtype) -> dict[str, Callable[[], float]]:
    """As its manual shows, and with the text encoded once. On a GPU the latter takes batches."""
    processor, device = hf.OwlViTProcessor.from_pretrained(source), torch_device()
    model = hf.OwlViTForObjectDetection.from_pretrained(source).eval().to(device, kind)
    texts, batch = THINGS[:FEW], 1 if device == "cpu" else 16
    with torch.inference_mode():
        tokens = processor(text=texts, return_tensors="pt").to(device)
        queries = model.owlvit.get_text_features(**tokens).pooler_output

    def best(outputs: object, images: list[Image.Image]) -> float:
        sizes = [image.size[::-1] for image in images]
        found = processor.image_processor.post_process_object_detection(outputs, 0, sizes)
        on_host = [{key: x.float().cpu().numpy() for key, x in own.items()} for own in found]
        return max(own["scores"].max() for own in on_host)

    def documented(images: list[Image.Image]) -> float:
        inputs = processor(text=[texts], images=images, return_tensors="pt").to(device, kind)
        return best(model(**inputs), images)

    def cached(images: list[Image.Image]) -> float:
        pixels = processor(images=images, return_tensors="pt").to(device, kind)["pixel_values"]
        grid = model.image_embedder(pixels)[0]
        patches = grid.flatten(1, 2)
        outputs = hf.models.owlvit.modeling_owlvit.OwlViTObjectDetectionOutput(
            logits=model.class_predictor(patches, queries[None])[0],
            pred_boxes=model.box_predictor(patches, grid),
        )
        return best(outputs, images)

    @torch.inference_mode()
    def over_the_folder(detect: Callable[[list[Image.Image]], float], size: int) -> float:
        groups = (files[start : start + size] for start in range(0, len(files), size))
        return max(detect([Image.open(file).convert("RGB") for file in own]) for own in groups)

    name = str(kind).removeprefix("torch.")
    return {
        f"documented, {name}": partial(over_the_folder, documented, 1),
        f"cached text, {name}": partial(over_the_folder, cached, batch),
    }


def ours(source: str, files: list[Path], products: str) -> dict[str, Callable[[], float]]:
    model, calls = jaxdet.load(source, overrides={"precision": products}), {}
    for phrases in THINGS[:FEW], list(map(" ".join, islice(product(COLOURS, THINGS), MANY))):
        encoding = seconds(lambda phrases=phrases: model.prompted(phrases).variables)
        print(f"Encoding {len(phrases)} prompts, with any compilation, took {encoding:.1f} s.")
        calls[f"jaxdet, {products}, {len(phrases)} prompts"] = lambda phrases=phrases: max(
            found.scores[0] for found in model.predict(files, 0, prompts=phrases)
        )
    return calls


def run(rng: np.random.Generator) -> None:
    configure_peers()
    has_halves = has_bfloat16_units()
    with tempfile.TemporaryDirectory() as scratch:
        source = published(Path(scratch))
        files, theirs, own = (
            pictures(rng, 8 if torch_device() == "cpu" else 64, Path(scratch)),
            {},
            {},
        )
        for products in ("float32", "bfloat16")[: 1 + has_halves]:
            theirs |= peers(source, files, getattr(torch, products))
            own |= ours(source, files, products)
        best = {name: call() for name, call in (theirs | own).items()}
        exact = [name for name in best if "float32" in name and str(MANY) not in name]
        np.testing.assert_allclose([best[name] for name in exact], best[exact[0]], rtol=1e-2)
        times = median_seconds(theirs | own, rounds=3, repeats=1)
    print_header(f"OWL-ViT, {len(files)} files", "ms an image", *(f"Against {n}" for n in theirs))
    for name, time in times.items():
        ratios = (f"{times[other] / time:.2f}x" for other in theirs)
        print_row(name, f"{1000 * time / len(files):.1f}", *ratios)
