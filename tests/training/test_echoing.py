import weakref
from collections import Counter
from itertools import count, islice

import flax.linen as nn
import numpy as np
import pytest

import jaxdet
from jaxdet.errors import UserError
from jaxdet.layers.features import FeatureMap
from jaxdet.training import stepper
from jaxdet.training.echoing import Echoes
from scripts.check_faults import outcome
from tests.training.test_resuming import crash
from tests.training.toy import Toy, column


@pytest.mark.parametrize("echoes", [Echoes(1, 9), Echoes(2, 1), Echoes(4, 5)])
def test_each_batch_is_prepared_once_used_evenly_and_then_dropped(echoes):
    prepared = []

    def prepare(number):
        prepared.append(weakref.ref(batch := np.array([number])))
        return batch

    stream = echoes(count(), 0, prepare)
    used = [int(batch[0]) for batch in islice(stream, 400)]
    assert len(prepared) == 400 // echoes.times
    assert sum(own() is not None for own in prepared) <= (echoes.times - 1) * echoes.lag + 1
    assert {Counter(used)[number] for number in range(25, 80)} == {echoes.times}
    for step in (1, 7, 90, 203):
        resumed = echoes(count(echoes.oldest_from(step)), step, int)
        assert list(islice(resumed, 400 - step)) == used[step:]


class Colours(nn.Module):
    @nn.compact
    def __call__(self, images):
        return [FeatureMap.of(images).map(nn.Dense(3))]


class OnABackbone(Toy):
    backbone: nn.Module = Colours()

    def read(self, images):
        return self.backbone(images)[0]


def test_echoes_train_on_kept_features_and_resume_exactly(toy, tmp_path, monkeypatch):
    settings = {"model": OnABackbone(), "optimizer.frozen": "backbone/*", "log_every": 1}
    plain = toy.override(settings, steps=12, evaluations=1, accumulate=2)
    echoed = plain.override(echo=3)
    whole = jaxdet.train(echoed, tmp_path / "whole")
    expected = column(jaxdet.train(plain, tmp_path / "plain"), "loss")
    assert column(whole, "loss")[0] == pytest.approx(expected[0], rel=1e-3)
    assert column(whole, "loss")[1] != pytest.approx(expected[1], rel=1e-2)

    def without_pixels(self, batch, send=stepper.Stepper._sent):
        (images, *rest), indices = send(self, batch)
        return (images._replace(pixels=0 * images.pixels), *rest), indices

    monkeypatch.setattr(stepper.Stepper, "_sent", without_pixels)
    cut = crash(echoed, tmp_path / "cut", 11)
    assert outcome(jaxdet.train(echoed, cut)) == outcome(whole)


@pytest.mark.parametrize("model", [Toy(), OnABackbone()])
def test_only_a_frozen_backbone_echoes(toy, model, tmp_path):
    with pytest.raises(UserError, match="does not train"):
        jaxdet.train(toy.override(model=model, echo=2), tmp_path)
