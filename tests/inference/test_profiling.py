import json

import jax
import numpy as np
import pytest
from PIL import Image

from jaxdet.backbones import resnet18
from jaxdet.data import Sizing
from jaxdet.detector import Detector
from jaxdet.inference.model import ModelPredictor
from jaxdet.structures import Detections
from tests.helpers import random_batch


class BareResNet(Detector):
    def setup(self):
        self.backbone = resnet18()

    def loss(self, images, targets, train):
        raise AssertionError("never trained")

    def detect(self, images):
        return Detections(*[self.backbone(images)[-1].values] * 4)


def test_the_cost_of_resnet18_is_the_published_one():
    """torchvision lists 11,689,512 parameters and 1.81 G multiply-adds, with its last layer."""
    model = BareResNet()
    shapes = jax.eval_shape(
        lambda key: model.init(key, random_batch([1])[0], method="detect"), jax.random.key(0)
    )
    variables = jax.tree.map(lambda shape: np.zeros(shape.shape, shape.dtype), shapes)
    cost = ModelPredictor(model, variables, (), Sizing(224)).cost((224, 224))
    frozen_norms, last_layer = 9_600, 513_000
    assert cost["parameters"] == 11_689_512 - frozen_norms - last_layer
    assert cost["flops"] == pytest.approx(
        2 * 1.81e9, rel=0.08
    )  # taps on the border's zeros are free


def test_profile_splits_the_time_and_plots_ap(trained_run, coco_folder, tmp_path, jaxdet_command):
    plot, options = tmp_path / "plot.png", ("--data", coco_folder, "--batch-size", 2, "--json")
    sizes = "--image-size", 32, "--image-size", 64
    status, out, _ = jaxdet_command("profile", trained_run.path, *options, *sizes, "--out", plot)
    small, large = json.loads(out)["profiles"]
    assert status == 0 and Image.open(plot).format == "PNG"
    assert small["parameters"] == large["parameters"] and large["flops"] > 3 * small["flops"]
    assert small["scores"]["AP"] == pytest.approx(max(v["AP"] for v in trained_run.validations()))
    assert [latency["batch_size"] for latency in small["latencies"]] == [1, 2]
    for latency in small["latencies"]:
        stages = [
            latency[name] for name in ("reading", "preprocessing", "network", "postprocessing")
        ]
        assert min(stages) > 0 and latency["total"] == pytest.approx(sum(stages))
