"""Prompts as they are typed on a command line or in a file."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from jaxdet.config import require
from jaxdet.data.readers.files import is_number, read_lines
from jaxdet.prompting.prompts import Example, Prompt, phrase_for


def parse(
    phrases: Iterable[str], file: Path | None, examples: Iterable[str]
) -> dict[str, list[Prompt]]:
    """From `NAME`, `NAME=PHRASE|PHRASE` and `NAME=IMAGE@BOX`. A name may come several times."""
    placed = [(f"--prompt {text!r:.80}", text) for text in phrases]
    if file:
        lines = read_lines(file.expanduser())
        require(bool(lines), f"{file} holds no prompt. Write one on each line.")
        placed += [(f"{file}, line {number}", text) for number, text in lines]
    prompts: dict[str, list[Prompt]] = defaultdict(list)
    for place, text in placed:
        name, is_named, rest = text.partition("=")
        own = rest.split("|") if is_named else [phrase_for(name)]
        require(
            all(map(str.strip, [name, *own])),
            f"{place}: a name or phrase is empty. Write it as cat, or as 'couch=sofa|settee'.",
        )
        require("|" not in name, f"{place}: name the class, as in 'couch=sofa|settee'.")
        prompts[" ".join(name.split())] += own
    for text in examples:
        name, _, rest = text.partition("=")
        require(
            bool(name.strip() and rest),
            f"--example {text!r:.80}: write it as mug=mug.jpg, or as mug=desk.jpg@40,60,200,220.",
        )
        prompts[" ".join(name.split())].append(_example(rest))
    return prompts


def _example(text: str) -> Example:
    image, _, box = text.rpartition("@")
    corners = box.replace(",", " ").split()
    if image and all(map(is_number, corners)):
        return Example(Path(image).expanduser(), list(map(float, corners)))
    return Example(Path(text).expanduser())
