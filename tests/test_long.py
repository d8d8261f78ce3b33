"""The product's promises at full size. These download checkpoints and train for minutes."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import jaxdet
from jaxdet import backbones, recipes, weights
from jaxdet.data import Sizing, open_dataset
from jaxdet.data.batching import stack, to_images
from jaxdet.data.images import read_image
from jaxdet.training import Run
from tests.data.bccd import bccd_forms
from tests.helpers import tiny_detr

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("optimised")]


def command(*arguments):
    """In a process of its own, with the machine's real devices."""
    words = [sys.executable, "-m", "jaxdet", *map(str, arguments)]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


def evaluate(model, data, *options):
    return json.loads(command("evaluate", model, "--data", data, "--json", *options))


def test_quickstart_learns_the_shapes(tmp_path):
    command("train", "quickstart", "--out", tmp_path)
    assert evaluate(tmp_path, "shapes")["AP50"] >= 0.9


def test_the_published_detr_scores_as_in_transformers(real_data):
    scores = evaluate("facebook/detr-resnet-50", real_data / "coco_val2017_74")
    assert scores["AP"] == pytest.approx(0.4677, abs=0.003)


def test_owl_vit_scores_as_in_transformers(real_data):
    assert evaluate("google/owlvit-base-patch32", real_data / "coco_val2017_74")["AP"] >= 0.3411


def test_owl_vit_gains_twenty_ap_on_blood_cells(real_data, tmp_path):
    data = real_data / "bccd_voc/BCCD"
    command("train", "owl-vit", "--data", data, "--out", tmp_path, "minutes=10")
    before, after = (evaluate(m, data)["AP"] for m in ("google/owlvit-base-patch32", tmp_path))
    assert after >= before + 0.2


def test_detr_fine_tunes_alike_on_one_and_two_devices(real_data, tmp_path, monkeypatch):
    losses = []
    for count in "12":
        monkeypatch.setenv("JAX_NUM_CPU_DEVICES", count)
        options = "--data", real_data / "bccd_voc/BCCD", "--out", tmp_path / count
        command("train", "detr", *options, "steps=5", "log_every=1")
        losses.append([line["loss"] for line in Run(tmp_path / count).metrics() if "loss" in line])
    # Later steps drift apart, just as they do on one device when a batch's rows are reordered.
    np.testing.assert_allclose(losses[0][0], losses[1][0], rtol=1e-5)
    np.testing.assert_allclose(losses[0][:3], losses[1][:3], rtol=1e-3)


def test_detr_fine_tunes_on_blood_cells(real_data, tmp_path):
    data = real_data / "bccd_voc/BCCD"
    command("train", "detr", "--data", data, "--out", tmp_path, "minutes=10")
    assert evaluate(tmp_path, data)["AP"] >= 0.37


@pytest.mark.parametrize(
    ("recipe", "folder", "least"),
    [
        ("fcos", "bccd_voc/BCCD", 0.529),
        ("fcos", "chess_yolo", 0.753),
        ("deformable-detr", "bccd_voc/BCCD", 0.35),
        ("dn-detr", "bccd_voc/BCCD", 0.3),
        ("dino", "bccd_voc/BCCD", 0.45),
        ("rt-detr", "bccd_voc/BCCD", 0.45),
    ],
)
def test_ten_minutes_from_an_imagenet_backbone(recipe, folder, least, real_data, tmp_path):
    command("train", recipe, "--data", real_data / folder, "--out", tmp_path, "minutes=10")
    assert evaluate(tmp_path, real_data / folder)["AP"] >= least


@pytest.mark.parametrize(("folder", "least"), [("bccd_voc/BCCD", 0.56), ("chess_yolo", 0.745)])
def test_fast_in_a_fixed_number_of_steps(folder, least, real_data, tmp_path):
    command("train", "fast", "--data", real_data / folder, "--out", tmp_path, "steps=600")
    assert evaluate(tmp_path, real_data / folder)["AP"] >= least


def test_only_fcos_through_the_set_loss_needs_no_nms(tmp_path):
    def with_and_without_nms(experiment, out):
        command("train", experiment, "--out", out)
        return [
            evaluate(out, "shapes", "--set", f"model.decode={d}")["AP"] for d in ("Nms", "TopK")
        ]

    with_nms, without = with_and_without_nms("fcos-tiny", tmp_path / "dense")
    assert with_nms > 0.5 and without < with_nms - 0.2
    with_nms, without = with_and_without_nms("experiments/fcos_set_loss.py", tmp_path / "set")
    assert without >= max(0.5, with_nms - 0.01)


@pytest.mark.parametrize("recipe", ["detr-coco", "deformable-detr-coco", "fcos-coco"])
def test_the_papers_recipes_take_a_step(recipe, real_data, tmp_path):
    options = "--data", real_data / "coco_val2017_74", "--out", tmp_path
    command("train", recipe, *options, "steps=2", "batch_size=1", "image_size=320")
    trained = [line for line in Run(tmp_path).metrics() if "loss" in line]
    assert trained[-1]["skipped"] == 0 and trained[-1]["gradient_norm"] > 0


@pytest.mark.parametrize(
    ("source", "backbone"),
    [
        ("timm/resnet18.a1_in1k", backbones.resnet18),
        ("timm/resnet18.tv_in1k", backbones.resnet18),
        ("timm/resnet50.tv_in1k", backbones.resnet50),
        ("timm/resnet34.a1_in1k", backbones.resnet34),
        ("timm/resnet50.a1_in1k", backbones.resnet50),
        ("microsoft/resnet-50", backbones.resnet50),
    ],
)
def test_imagenet_weights_recognise_a_pizza(source, backbone, real_data):
    image = Sizing(256)(read_image(real_data / "coco_val2017_74/val2017/000000160012.jpg"))
    files, model = weights.download(source), tiny_detr(backbone=backbone())
    variables = weights.initial_variables(model, (), weights.convert(files), 0)
    images = stack([to_images(image, (256, 256))])
    features = model.apply(variables, method=lambda m: m.backbone(images)[-1])
    pooled = features.values[features.valid].mean(0)
    tensors = files.tensors()
    head = "fc" if "fc.bias" in tensors else "classifier.1"
    assert np.argmax(tensors[f"{head}.weight"] @ pooled + tensors[f"{head}.bias"]) == 963


@pytest.mark.parametrize("form", ["voc", "csv", "coco", "tfds"])
def test_bccd_is_learnt_from_each_format(form, real_data, tmp_path, tfds_folder, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tfds_folder))
    data = bccd_forms(real_data / "bccd_voc", tmp_path)[form]
    open_dataset(data)  # prepares the builder, which the command does not know
    command("train", "fcos", "--data", data, "--out", tmp_path / "run", "steps=300")
    scores = evaluate(tmp_path / "run", real_data / "bccd_voc/BCCD")
    print(f"{form}: AP {100 * scores['AP']:.1f}")
    assert scores["AP"] > 0.35


def test_bfloat16_scores_and_trains_as_float32_does(real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_allow_excess_precision=false")  # so that a CPU rounds
    options = "--set", "precision=bfloat16"
    scores = evaluate("facebook/detr-resnet-50", real_data / "coco_val2017_74", *options)
    assert scores["AP"] == pytest.approx(0.4682, abs=0.01)
    command("train", "quickstart", "precision=bfloat16", "--out", tmp_path)
    assert evaluate(tmp_path, "shapes")["AP"] > 0.69


MEASURED = """
import resource
from pathlib import Path
from tests.helpers import tiny_experiment

def measure(run, line):
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    print(line["step"], pages * resource.getpagesize() // 10**6)

changes = {"log_every": 10, "checkpoints": 10, "evaluations": 10, "ema": 0.99}
experiment = tiny_experiment("").override(changes, steps=20_000, loggers=[measure])
"""


def test_memory_is_flat_over_twenty_thousand_steps(coco_folder, tmp_path):
    """In a process of its own, where no memory that other tests freed can hide a leak."""
    (file := tmp_path / "measured.py").write_text(MEASURED)
    printed = command("train", file, "--data", coco_folder, "--out", tmp_path / "run")
    megabytes = dict(map(int, line.split()) for line in printed.splitlines() if line[0].isdigit())
    print(samples := [megabytes[step] for step in range(3000, 20_001, 2000)])
    assert max(samples) - samples[0] < 10


def test_runs_survive_faults():
    subprocess.run([sys.executable, "-m", "scripts.check_faults"], check=True)


def test_mask_rcnn_learns_the_shapes_masks(tmp_path):
    run = jaxdet.train(recipes.mask_rcnn_tiny().override(steps=600, evaluations=1), tmp_path)
    assert run.validations()[-1]["mask_AP50"] > 0.7


def test_mask_rcnn_overfits_real_masks(real_data, tmp_path):
    whole = open_dataset(real_data / "coco_val2017_74")
    records = [r for r in whole.split().records if r.size == (480, 640) and len(r.boxes) > 1][:6]
    split = replace(whole.split(), records=records)
    few = replace(whole, splits={"train": split, "val": split})
    plan = recipes.mask_rcnn().override(
        data=few, steps=300, batch_size=2, augment=(), evaluations=1
    )
    assert jaxdet.train(plan, tmp_path).validations()[-1]["mask_AP50"] > 0.7
