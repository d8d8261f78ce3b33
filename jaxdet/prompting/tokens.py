"""From phrases to rows of tokens."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

from jaxdet.config import require
from jaxdet.errors import UserError
from jaxdet.structures import Phrases

ROW = 256  # tokens
_START, _END, _WORD_END = "<|startoftext|>", "<|endoftext|>", "</w>"
_WORDS = r"'s|'t|'re|'ve|'m|'ll|'d|\p{L}+|\p{N}|[^\s\p{L}\p{N}]+"
_MOST_CHARACTERS = 10_000


def read_tokenizer(*files: Path) -> Tokenizer:
    """From `tokenizer.json`, or from `vocab.json` and `merges.txt`."""
    try:
        if len(files) == 1:
            return Tokenizer.from_file(str(files[0]))
        return Tokenizer(_pairs(*models.BPE.read_file(*map(str, files))))
    except Exception as error:  # the library raises nothing narrower
        names = " and ".join(map(str, files))
        raise UserError(f"{names}: no tokenizer ({error}). Copy or download it again.") from None


def as_clip(words: Tokenizer) -> Tokenizer:
    """CLIP's rules around this vocabulary. A prompt that spells an end mark is only text."""
    tokenizer = Tokenizer(words.model)
    tokenizer.normalizer = normalizers.Sequence([normalizers.NFC(), normalizers.Lowercase()])
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_WORDS), "removed", invert=True),
            pre_tokenizers.ByteLevel(add_prefix_space=False),
        ]
    )
    tokenizer.add_tokens(["!"])  # it pads in transformers, and so never joins a word
    marks = [(mark, tokenizer.token_to_id(mark)) for mark in (_START, _END)]
    tokenizer.post_processor = processors.TemplateProcessing(
        f"{_START} $A {_END}", special_tokens=marks
    )
    return tokenizer


def spelling_tokenizer() -> Tokenizer:
    """One token a byte, in CLIP's order, for a text tower that starts from scratch."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = [*letters, *(letter + _WORD_END for letter in letters), _START, _END]
    return as_clip(Tokenizer(_pairs({token: id for id, token in enumerate(tokens)}, [])))


def tokenize(tokenizer: Tokenizer, phrases: Iterable[str], limit: int) -> list[list[int]]:
    """`limit` counts the marks of start and end. Nothing is cut short."""
    each = []
    for phrase in phrases:
        require(
            len(phrase) <= _MOST_CHARACTERS and phrase == phrase.encode(errors="replace").decode(),
            f"The prompt {phrase!r:.80} is far too long, or is not valid text. Write it again.",
        )
        each.append(tokenizer.encode(phrase).ids)
        require(
            len(each[-1]) <= limit,
            f"The prompt {phrase!r:.200} has {len(each[-1]) - 2} tokens, and the model reads at "
            f"most {limit - 2}. Shorten it.",
        )
    return each


def pack(phrases: Sequence[Sequence[int]]) -> Phrases:
    """End to end, since most phrases are far shorter than the longest that a model reads."""
    width, starts, end = min(ROW, sum(map(len, phrases))), [], 0
    for own in phrases:
        fits = end % width + len(own) <= width
        starts.append(end if fits else end + -end % width)
        end = starts[-1] + len(own)
    ids, positions = np.zeros((2, end + -end % width), np.int32)
    for start, own in zip(starts, phrases, strict=True):
        ids[start : start + len(own)], positions[start : start + len(own)] = own, range(len(own))
    ends = np.add(starts, [len(own) - 1 for own in phrases]).astype(np.int32)
    arrays: Any = ids.reshape(-1, width), positions.reshape(-1, width), ends
    return Phrases(*arrays)


def _pairs(vocabulary: dict[str, int], merges: list[tuple[str, str]]) -> models.BPE:
    return models.BPE(vocabulary, merges, end_of_word_suffix=_WORD_END)
