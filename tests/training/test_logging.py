import gzip
import io
import struct
import threading

import jax
import pytest
from PIL import Image
from tensorboardX.proto.event_pb2 import Event

import jaxdet
from jaxdet import parallel
from jaxdet.errors import UserError
from jaxdet.studies.comparing.histories import read_history
from jaxdet.training import loop, recorder
from jaxdet.training.checkpoints import Checkpoints
from jaxdet.training.stopping import has_stalled
from tests.training.toy import Toy, checkpoints, column


def events(run):
    (file,) = run.tensorboard_folder.glob("events.out.tfevents.*")
    stream = io.BytesIO(file.read_bytes())
    while header := stream.read(12):
        yield Event.FromString(stream.read(struct.unpack_from("<Q", header)[0] + 4)[:-4])


def test_the_log_has_throughput_data_wait_and_compile_time(toy_run):
    first, *later = (line for line in toy_run.metrics() if "loss" in line)
    assert 0 < first["compile_seconds"] < first["seconds"] and "step_seconds" not in first
    for line in later:
        assert line["images_per_second"] == pytest.approx(4 / line["step_seconds"], rel=0.01)
        assert 0 <= line["data_seconds"] <= line["step_seconds"] and "compile_seconds" not in line


def test_tensorboard_has_the_curves_and_pictures(toy_run):
    values = [(event.step, value) for event in events(toy_run) for value in event.summary.value]
    for tag in ("train/loss", "validation/AP", "speed/images_per_second"):
        name = tag.partition("/")[2]
        expected = {line["step"]: line[name] for line in toy_run.metrics() if name in line}
        assert {s: v.simple_value for s, v in values if v.tag == tag} == pytest.approx(expected)
    pictures = {s: v.image.encoded_image_string for s, v in values if v.HasField("image")}
    assert list(pictures) == [10, 20]
    with Image.open(toy_run.path / "detections.png") as sheet:
        assert Image.open(io.BytesIO(pictures[20])).size == sheet.size


def test_loggers_hear_every_line_and_nothing_waits_between_lines(toy, tmp_path, monkeypatch):
    heard, reads, savers = [], [], set()
    one_copy, save = parallel.one_copy, Checkpoints.save
    monkeypatch.setattr(loop, "_STRETCH_SECONDS", 100)
    monkeypatch.setattr(parallel, "one_copy", lambda tree: reads.append(tree) or one_copy(tree))
    monkeypatch.setattr(
        Checkpoints, "save", lambda *a: savers.add(threading.current_thread()) or save(*a)
    )
    changes = {"log_every": 10, "checkpoints": 1, "loggers": [lambda *a: heard.append(a)]}
    run = jaxdet.train(toy.override(changes), tmp_path)
    assert heard == [(run, line) for line in run.metrics()]
    assert [len(tree) for tree in reads if isinstance(tree, tuple)] == [1, 9, 10]
    assert savers and threading.current_thread() not in savers
    assert all(leaf.is_deleted() for leaf in jax.tree.leaves(reads[2]))  # a state, since donated


def test_a_profile_holds_the_steps_that_were_asked_for(toy, tmp_path):
    run = jaxdet.train(toy.override(profile=4, evaluations=1), tmp_path)
    (trace,) = run.tensorboard_folder.glob("plugins/profile/*/perfetto_trace.json.gz")
    assert gzip.decompress(trace.read_bytes()).count(b'"$stepper.py:') > 0
    assert list(trace.parent.glob("*.xplane.pb"))


@pytest.mark.parametrize(
    ("aps", "stalled"),
    [([0, 0, None, 0], False), ([0.1, 0.3, 0.2], False), ([0.1, 0.3, 0.2, 0.3], True)],
)
def test_patience_counts_from_the_best_ap_above_zero(aps, stalled, toy):
    patient = toy.override(patience=2, evaluations=None)
    assert has_stalled([{"AP": ap} for ap in aps], patient) == stalled


def test_early_stopping_finishes_a_run_until_it_gets_more_patience(toy, tmp_path, monkeypatch):
    add, aps = recorder.Recorder.add_validation, iter([0.1, 0.3, 0.2, 0.25, 0.1])

    def scripted(self, validation, *rest):
        validation.scores.figures["AP"] = next(aps)
        return add(self, validation, *rest)

    monkeypatch.setattr(recorder.Recorder, "add_validation", scripted)
    impatient = toy.override(patience=2, evaluations=None)
    for _ in range(2):
        run = jaxdet.train(impatient, tmp_path)
        assert checkpoints(run).steps == [4, 8] and column(run, "stopped_early") == [True]
    assert read_history(tmp_path).status == "finished" and (tmp_path / "curves.png").exists()
    assert checkpoints(jaxdet.train(impatient.override(patience=3, evaluations=10), run)).steps == [
        4,
        10,
    ]


def test_the_average_is_what_is_scored_and_loaded(toy, toy_run):
    stored = checkpoints(toy_run).latest()
    assert (
        stored["live"]["params"]["box"]["bias"] != stored["variables"]["params"]["box"]["bias"]
    ).all()
    assert stored["live"].keys() == stored["variables"].keys() == {"params", "batch_stats"}
    loaded = jaxdet.load(toy_run, toy)
    assert isinstance(loaded.model, Toy)
    assert loaded.evaluate(toy.data)["AP"] == max(column(toy_run, "AP"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"accumulate": 3}, r"accumulate \(3\) must divide batch_size \(4\)"),
        ({"precision": "float16"}, "auto, float32 or bfloat16"),
        ({"ema": 1}, "a decay such as"),
        ({"patience": 2}, "cannot run out in 2 evaluations"),
        ({"checkpoints": 0}, "above 0"),
        ({"loggers": ["wandb"]}, "loggers"),
    ],
)
def test_settings_that_cannot_work_are_refused(changes, message, toy):
    with pytest.raises(UserError, match=message):
        toy.override(changes)
