"""A detector that compiles at once, for tests of the trainer. It has dropout and BatchNorm."""

import flax.linen as nn
import jax.numpy as jnp

from jaxdet import ops
from jaxdet.backbones import BatchNorm
from jaxdet.detector import Detector
from jaxdet.layers.features import FeatureMap
from jaxdet.structures import Detections, Losses, Term
from jaxdet.training import AdamW, Experiment
from jaxdet.training.checkpoints import Checkpoints


class Toy(Detector):
    """One box an image, which every object pulls towards itself."""

    dropout: float = 0.1

    def read(self, images):
        return FeatureMap.of(images)

    @nn.compact
    def __call__(self, images, train=False):
        x = self.read(images).map(nn.Dense(8, use_bias=False, name="stem"))
        pooled = BatchNorm(name="norm")(x).map(nn.tanh).masked.mean((1, 2))
        pooled = nn.Dropout(self.dropout, deterministic=not train)(pooled)
        return nn.tanh(nn.Dense(4, name="box")(pooled))[:, None] / 4 + jnp.array(
            [0.2, 0.2, 0.7, 0.8]
        )

    def loss(self, images, targets, train):
        errors = (self(images, train) - targets.boxes / ops.extent(images.sizes)) ** 2
        total = jnp.where(targets.valid[..., None], errors, 0).sum()
        return Losses({"box": Term(total, targets.valid.sum())}, {})

    def detect(self, images):
        ones = jnp.ones((len(images.sizes), 1))
        return Detections(self(images) * ops.extent(images.sizes), ones, jnp.int32(ones), ones > 0)


def toy_experiment(data, **changes):
    settings = {"image_size": 32, "batch_size": 4, "evaluations": 2, "log_every": 3, "ema": 0.9}
    experiment = Experiment(Toy(), str(data), optimizer=AdamW(1e-2), steps=20, **settings)
    return experiment.override(changes)


def write_toy_file(path, data, more=""):
    path.write_text(
        "from tests.training.toy import toy_experiment\n"
        f"experiment = toy_experiment({str(data)!r})\n{more}"
    )
    return path


def column(run, name):
    return [line[name] for line in run.metrics() if name in line]


def checkpoints(run):
    return Checkpoints(run.checkpoint_folder)


def at_step(step, act):
    """A logger that acts on the training line of a step."""
    return lambda run, line: act() if line["step"] == step and "AP" not in line else None


def fail(error):
    def raise_it(*_):
        raise error

    return raise_it
