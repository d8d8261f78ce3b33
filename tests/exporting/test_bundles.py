import json
import subprocess
import sys

import jax
import numpy as np
import onnx
import pytest
from PIL import Image

import jaxdet
from jaxdet.backbones import ResNet, VisionTransformer
from jaxdet.data import Category, Sizing
from jaxdet.errors import UserError
from jaxdet.exporting.tracing import trace
from jaxdet.inference import standalone
from jaxdet.inference.model import ModelPredictor
from jaxdet.models import Detr, GaussianSoftNms
from tests import helpers

CLASSES = tuple(Category(entry["name"], entry["id"]) for entry in helpers.CATEGORIES)
TINY_RESNET = ResNet(depths=(1, 1), widths=(4, 4))
# Programs in which importing what a bundle should not need fails.
BLOCK = "import sys; sys.modules.update(dict.fromkeys(['jaxdet', 'flax', *sys.argv.pop().split()]))"
AS_A_SCRIPT = "import runpy; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
AS_A_MODULE = """
import json, numpy
sys.path.append(sys.argv[1])
from detector import Detector
(found,) = Detector().predict([numpy.load(sys.argv[2])], 0)
print(json.dumps({key: numpy.asarray(x).tolist() for key, x in found.items()}))
"""


def run_alone(program, *arguments, without):
    command = [sys.executable, "-B", "-c", f"{BLOCK}\n{program}", *arguments, without]
    return json.loads(subprocess.check_output(command, timeout=120))


def stirred(model, sizing=Sizing(32)):  # noqa: B008
    """With norms and zero-initialised layers that do something."""
    rng = np.random.default_rng(0)
    variables = jax.tree.map(
        lambda x: np.float32(x + rng.uniform(-0.1, 0.1, x.shape)), helpers.variables_of(model)
    )
    return ModelPredictor(model, variables, CLASSES, sizing)


def assert_same(found, expected):
    assert len(expected) and found["names"] == expected.names
    np.testing.assert_allclose(found["boxes"], expected.boxes, atol=1e-2)
    np.testing.assert_allclose(found["scores"], expected.scores, atol=1e-5)


@pytest.fixture(scope="module")
def bundle(trained_run, coco_folder, tmp_path_factory):
    return jaxdet.export(trained_run, tmp_path_factory.mktemp("bundle"), data=coco_folder)


def test_a_bundle_is_a_model_with_the_same_ap(bundle, coco_folder, jaxdet_command):
    source, exported = (each.scores for each in bundle.profiles)
    assert bundle.agreement == 1 and exported.figures == pytest.approx(source.figures, abs=1e-6)
    _, out, _ = jaxdet_command("evaluate", bundle.path, "--data", coco_folder, "--json")
    assert json.loads(out)["AR100"] == pytest.approx(source["AR100"]) and source["AR100"] > 0


def test_a_bundle_takes_any_batch(bundle):
    detector, (images, _) = standalone.Detector(bundle), helpers.random_batch([1, 1, 1])
    together, alone = detector.run(*images[:2]), detector.run(*(x[2:] for x in images[:2]))
    helpers.assert_trees_close([x[2:] for x in together], alone, atol=1e-4)


@pytest.mark.parametrize(
    "sizing", [Sizing(96), Sizing(160, 100), Sizing(64, stretch=True, bicubic=True)]
)
def test_a_bundle_feeds_the_model_the_same_pixels(bundle, sizing):
    detector, rng = standalone.Detector(bundle), np.random.default_rng(0)
    detector.manifest["sizing"], detector.canvases = vars(sizing), sizing.canvases()
    predictor = ModelPredictor(helpers.tiny_detr(), {}, (), sizing)
    for size in [(1, 1), (3, 500), (96, 96), *rng.integers(8, 700, size=(12, 2)).tolist()]:
        image = rng.integers(256, size=(*size, 3), dtype=np.uint8)
        expected = predictor.prepare(Image.fromarray(image))
        jax.tree.map(np.testing.assert_array_equal, detector.prepare(image), expected[:2])


def test_a_bundle_runs_without_jaxdet(bundle, trained_run, coco_folder, tmp_path):
    file = coco_folder / "val/3.png"
    np.save(array := tmp_path / "image.npy", Image.open(file))
    found = run_alone(AS_A_MODULE, bundle, array, without="PIL cv2 onnxruntime")
    assert_same(found, jaxdet.load(trained_run).predict(file, 0)[0])


def test_damaged_and_newer_bundles_are_named(bundle, tmp_path):
    for file in bundle.path.glob("*.*"):
        (tmp_path / file.name).write_bytes(file.read_bytes()[: 99 if "x" in file.name else None])
    with pytest.raises(UserError, match="cannot be opened"):
        jaxdet.load(tmp_path).predict(np.zeros((9, 9, 3), np.uint8))
    helpers.write_json(tmp_path / "bundle.json", {"format": 2})
    with pytest.raises(UserError, match="newer jaxdet"):
        jaxdet.load(tmp_path)


@pytest.mark.long
def test_norms_and_branches_are_folded():
    source = stirred(helpers.tiny_rt_detr(backbone=TINY_RESNET))
    traced, (images, _) = (
        trace(source.model, source.variables, (32, 32), True),
        helpers.random_batch([1]),
    )
    program = str(jax.make_jaxpr(traced.run)(traced.weights, *images[:2]))
    paths = [
        jax.tree_util.keystr(path)
        for path, x in jax.tree.leaves_with_path(source.variables)
        if x.ndim == 4
    ]
    side_branches = sum("block" in path and "conv1" in path for path in paths)
    assert program.count("conv_general_dilated") == len(paths) - side_branches < len(paths)
    layer_norms = sum(
        "_norm']['scale" in jax.tree_util.keystr(p)
        for p, _ in jax.tree.leaves_with_path(source.variables)
    )
    assert program.count("rsqrt") <= layer_norms
    expected = jax.jit(lambda: source.model.apply(source.variables, images, method="detect"))()
    helpers.assert_trees_close(
        jax.jit(traced.run)(traced.weights, *images[:2]), expected[:4], atol=1e-3
    )


def test_onnx_and_int8(coco_folder, tmp_path):
    source = stirred(helpers.tiny_fcos(backbone=TINY_RESNET))
    done = jaxdet.export(source, tmp_path, data=coco_folder, int8=True)
    assert done.agreement > 0.95 and [each.name for each in done.profiles] == [
        "source",
        "onnx",
        "int8",
    ]
    assert done.profiles[1].scores.figures == pytest.approx(
        done.profiles[0].scores.figures, abs=1e-3
    )
    graph = onnx.load(tmp_path / "32x32.onnx").graph
    stored = {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
    kernels = [stored.get(node.input[1], "int8") for node in graph.node if node.op_type == "Conv"]
    assert set(kernels) == {"int8", (4, 3, 7, 7), (5, 16, 3, 3)}  # the stem and the box head
    onnx.checker.check_model(tmp_path / "32x32.onnx")

    file = coco_folder / "val/3.png"
    alone = run_alone(AS_A_SCRIPT, tmp_path / "detector.py", file, without="jax onnx")
    rounded, exact = (model.predict(file, 0)[0] for model in (jaxdet.load(tmp_path), source))
    np.testing.assert_allclose(rounded.scores[:5], exact.scores[:5], rtol=0.1)
    assert (alone["file_name"], alone["scores"]) == (
        str(file),
        [*rounded.scores[rounded.scores >= 0.5]],
    )


class CallsHome(Detr):
    def detect(self, images):
        found = super().detect(images)
        return jax.pure_callback(lambda same: same, found, found, vmap_method="sequential")


class Drifts(Detr):
    def detect(self, images):
        found = super().detect(images)
        return found._replace(boxes=found.boxes + jaxdet.portable.folding.value)


@pytest.mark.parametrize(("family", "reason"), [(CallsHome, "callback"), (Drifts, "only 0%")])
def test_what_does_not_convert_is_refused_by_name(family, reason, tmp_path):
    model = family(helpers.TINY_BACKBONE, 8, 1, 8, 0, 1, 4, num_classes=3)
    with pytest.raises(
        UserError, match=f"{family.__name__} cannot be exported as stablehlo.*{reason}"
    ):
        jaxdet.export(stirred(model), tmp_path / "bundle")
    assert not list(tmp_path.iterdir())


@pytest.mark.long
def test_soft_nms_and_a_vision_transformer_export_to_onnx_on_every_canvas(tmp_path):
    parts = {
        "backbone": VisionTransformer(16, 2, (1, 1), 8, 4),
        "decode": GaussianSoftNms(count=20),
    }
    source = stirred(helpers.tiny_fcos(**parts), Sizing(96))
    assert jaxdet.export(source, tmp_path, "onnx").agreement > 0.95
