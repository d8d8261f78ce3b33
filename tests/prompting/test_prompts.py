from pathlib import Path

import numpy as np
import pytest

from jaxdet import Example, UserError
from jaxdet.prompting.prompts import MOST_PROMPTS, as_templates, as_vocabulary
from jaxdet.prompting.tokens import ROW, pack, spelling_tokenizer, tokenize
from jaxdet.prompting.typed import parse

GREY = np.full((20, 40, 3), 128, np.uint8)


@pytest.mark.parametrize(
    ("prompts", "expected"),
    [
        ("cat", {"cat": ("cat",)}),
        (
            [" red  car", "stop_sign", "red car"],
            {"red car": ("red car",), "stop_sign": ("stop sign",)},
        ),
        (
            {"couch": ["sofa", "a_b", "sofa"], "tv": "screen"},
            {"couch": ("sofa", "a_b"), "tv": ("screen",)},
        ),
    ],
)
def test_the_forms_of_prompts(prompts, expected):
    assert {c.name: own for c, own in as_vocabulary(prompts).items()} == expected


@pytest.mark.parametrize(
    ("prompts", "message"),
    [
        ([], "no prompt"),
        (["cat", " "], "empty"),
        ({"cat": "cat", "dog": []}, "no prompt for dog"),
        ({"cat": "a", " cat": "b"}, "Several classes are named cat"),
        ([["cat"]], "phrase or an Example"),
        ([Example(GREY)], "name of its class"),
        (map(str, range(MOST_PROMPTS + 1)), "too many"),
    ],
)
def test_bad_prompts(prompts, message):
    with pytest.raises(UserError, match=message):
        as_vocabulary(prompts)


def test_a_template_needs_a_place():
    with pytest.raises(UserError, match="no place"):
        as_templates(["a photo"])


def test_an_examples_box_is_clipped_or_refused():
    assert Example(GREY, (10, -5, 50, 10)).read()[1].tolist() == [0.25, 0, 1, 0.5]
    for box in (50, 0, 60, 10), (10, 10, 5, 15), (1, 2, 3), (0, 0, np.nan, 5), "all":
        with pytest.raises(UserError, match="40x20 image"):
            Example(GREY, box).read()


def test_typed_prompts(tmp_path):
    (file := tmp_path / "p.txt").write_bytes(b"\xef\xbb\xbf# pets\r\ncat\r\n\r\ncouch = divan\r\n")
    examples = ["cat=me@home.jpg", "mug=a=b.jpg@1, 2,3.5,4"]
    found = {
        c.name: own
        for c, own in as_vocabulary(parse(["couch=sofa| settee"], file, examples)).items()
    }
    assert found["couch"] == ("sofa", "settee", "divan") and found["cat"][0] == "cat"
    assert vars(found["cat"][1]) == {"image": Path("me@home.jpg"), "box": None}
    assert vars(found["mug"][0]) == {"image": Path("a=b.jpg"), "box": [1, 2, 3.5, 4]}
    file.write_text("cat\ndog=\n")
    with pytest.raises(UserError, match=r"p\.txt, line 2"):
        parse([], file, [])


def test_nothing_is_cut_short():
    tokenizer = spelling_tokenizer()
    assert len(tokenize(tokenizer, ["a" * 14], 16)[0]) == 16
    (ids,) = tokenize(tokenizer, ["a<|endoftext|>b"], 99)
    assert ids.count(ids[-1]) == 1
    for phrase, message in ("a" * 15, "15 tokens.*most 14"), ("\udcff", "not valid text"):
        with pytest.raises(UserError, match=message):
            tokenize(tokenizer, [phrase], 16)


def test_packing_keeps_each_phrase_whole_in_one_row():
    rng = np.random.default_rng(0)
    phrases = [rng.integers(1, 99, rng.integers(3, 17)).tolist() for _ in range(300)]
    ids, positions, ends = pack(phrases)
    assert ids.size < 1.1 * sum(map(len, phrases))
    for own, (row, end) in zip(phrases, zip(*np.divmod(ends, ROW), strict=True), strict=True):
        span = row, slice(end + 1 - len(own), end + 1)
        assert ids[span].tolist() == own and positions[span].tolist() == list(range(len(own)))
