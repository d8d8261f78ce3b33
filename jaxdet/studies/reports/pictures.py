"""Drawn figures, ready to be written or embedded."""

from typing import NamedTuple


class Picture(NamedTuple):
    name: str
    description: str
    png: bytes
    svg: bytes


class Chart(NamedTuple):
    """One metric, with a picture for each axis."""

    title: str
    pictures: list[Picture]
