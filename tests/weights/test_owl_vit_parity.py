"""Against transformers, from phrases and from pixels that have yet to be resized."""

import jax
import pytest
from PIL import Image

import jaxdet
from jaxdet import UserError, ops, weights
from jaxdet.data.batching import stack
from jaxdet.prompting.tokens import tokenize
from tests.helpers import recorded
from tests.reference import PHRASES, seeded_batch
from tests.weights.parity import assert_summary, small_owl_vit


def assert_parity(source, expected):
    tokenizer = weights.convert(weights.download(str(source))).tokenizer
    assert tokenize(tokenizer, PHRASES, 16) == expected["ids"]

    scene, example = seeded_batch(45, 70)[0]
    prompts = {str(n): own for n, own in enumerate([*PHRASES, jaxdet.Example(example)])}
    asked = jaxdet.load(source).prompted(prompts)
    images = stack([asked.prepare(Image.fromarray(scene))])
    found = jax.jit(asked.model.apply)(asked.variables, images)
    outputs = {
        "text": asked.variables["prompts"]["embeddings"][:-1],
        "logits": found.logits[0, :, :-1],
        "boxes": ops.xyxy_to_cxcywh(found.boxes[0]) / asked.sizing.long_side,
        "example": found.logits[0, :, -1:],
    }
    for name, values in outputs.items():
        assert_summary(name, values, expected[name])


def test_a_small_random_model(tmp_path):
    assert_parity(small_owl_vit(tmp_path), recorded("owl_vit_tiny"))


@pytest.mark.long
def test_the_published_model():
    assert_parity("google/owlvit-base-patch32", recorded("owl_vit_base"))


def test_the_tokenizer_is_read_in_either_form_and_missed_by_name(tmp_path):
    def tokenizer():
        return weights.convert(weights.download(str(tmp_path))).tokenizer

    small_owl_vit(tmp_path)
    saved = tokenizer().to_str()
    (tmp_path / "merges.txt").unlink()
    with pytest.raises(UserError, match=r"no tokenizer\.json"):
        tokenizer()
    (tmp_path / "tokenizer.json").write_text(saved[:100])
    with pytest.raises(UserError, match="download it again"):
        tokenizer()
    (tmp_path / "tokenizer.json").write_text(saved, encoding="utf-8")
    assert tokenize(tokenizer(), PHRASES, 16) == recorded("owl_vit_tiny")["ids"]
