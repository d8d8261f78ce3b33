"""Comparing with what the scripts recorded from the peers."""

import numpy as np
import safetensors.numpy
from tokenizers.pre_tokenizers import ByteLevel

from jaxdet import ops, weights
from jaxdet.structures import Images, Targets
from tests.helpers import recorded, write_json
from tests.reference import probe, seeded_batch, seeded_tensor, small_vocabulary


def checkpoint(folder, config, tensors):
    write_json(folder / "config.json", config)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return weights.download(str(folder))


def seeded_tensors(expected):
    return {name: seeded_tensor(name, shape) for name, shape in expected["shapes"].items()}


def padded_batch(sizes):
    """The peers saw no padding. Ours is bright, and must change nothing."""
    sizes = np.array(sizes)
    pixels, labels, boxes = seeded_batch(*sizes.max(axis=0))
    canvas = np.pad(pixels, ((0, 0), (0, 53), (0, 21), (0, 0)), constant_values=255)
    valid = np.arange(6) < np.array([[len(own)] for own in labels])
    targets = Targets(np.zeros((2, 6, 4), np.float32), np.zeros((2, 6), int), valid)
    targets.boxes[valid], targets.labels[valid] = np.vstack(boxes), np.hstack(labels)
    boxes = ops.cxcywh_to_xyxy(targets.boxes) * ops.extent(sizes)
    return Images(canvas, sizes), targets._replace(boxes=boxes)


def assert_summary(name, values, expected, tolerance=1e-4, direction=None):
    values = np.asarray(values, float)
    direction = probe(name, values.shape) if direction is None else direction
    found = np.linalg.norm(values), (values * direction).sum()
    np.testing.assert_allclose(found, expected, 0, tolerance * expected[0] + 2e-5, err_msg=name)


def assert_gradients(gradients, files, expected, folder):
    """`gradients` are by our paths. Those of heads that the checkpoint ties are summed."""
    # Converting a checkpoint of probes brings each to our layout. Its first value identifies it.
    probes = {name: probe(name, t.shape) for name, t in files.tensors().items() if t.ndim}
    name_of = {float(values.flat[0]): name for name, values in probes.items()}
    directions = weights.convert(checkpoint(folder, files.config, probes)).variables
    paths = {}
    for path in gradients:
        paths.setdefault(name_of[float(directions[path].flat[0])], []).append(path)
    assert paths.keys() == expected.keys()
    for name, own in paths.items():
        total = sum(gradients[path] for path in own)
        assert_summary(name, total, expected[name], 2e-3, directions[own[0]])


def small_owl_vit(folder):
    """A checkpoint's folder, with the weights and the vocabulary that transformers was given."""
    expected = recorded("owl_vit_tiny")
    vocabulary, merges = small_vocabulary(ByteLevel.alphabet())
    write_json(folder / "vocab.json", vocabulary)
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *merges]))
    checkpoint(folder, expected["config"], seeded_tensors(expected))
    return folder
