"""Where a model's queries look, and where each one tends to fire."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float
from PIL import Image

from jaxdet.analysis.pictures import outline, scene, stretched
from jaxdet.data import Category, Record
from jaxdet.data.sizing import Size
from jaxdet.markup import Html, tag
from jaxdet.structures import Explanation

_IMAGES, _QUERIES_AN_IMAGE, _QUERIES = 4, 2, 24
_HEAT = (255, 230, 0)

# A record, its height and width as the model saw it, and what the model said.
Sighting = tuple[Record, Size, Explanation]


@dataclass
class QueryStudy:
    """A query fires when its score reaches the threshold. Boxes are in fractions of the image."""

    images: int = 0
    queries: int = 0
    fired: dict[int, list[Float[np.ndarray, " 4"]]] = field(default_factory=dict)
    glances: list[Html] = field(default_factory=list)

    @classmethod
    def of(
        cls, sightings: Iterable[Sighting], classes: tuple[Category, ...], threshold: float
    ) -> "QueryStudy":
        study = cls()
        for record, size, explanation in sightings:
            boxes, scores, labels, valid = map(np.asarray, explanation.detections)
            boxes = (boxes / np.tile(size[::-1], 2)).clip(0, 1)
            order = np.argsort(-scores, kind="stable")
            firing = order[(valid & (scores >= threshold))[order]].tolist()
            study.images, study.queries = study.images + 1, max(study.queries, len(scores))
            for query in firing:
                study.fired.setdefault(query, []).append(boxes[query])
            for query in firing[:_QUERIES_AN_IMAGE][
                : _IMAGES * _QUERIES_AN_IMAGE - len(study.glances)
            ]:
                caption = f"Query {query}: {classes[labels[query]].name} {scores[query]:.2f}"
                picture = _glance(record, explanation, query, boxes[query])
                study.glances.append(tag("figure", picture, tag("figcaption", caption)))
        return study

    def habits(self) -> Iterator[Html]:
        """For the busiest queries, the centres of their boxes."""
        for query in sorted(self.fired, key=lambda query: -len(self.fired[query]))[:_QUERIES]:
            boxes = 100 * np.array(self.fired[query])
            centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
            dots = map(_dot, centres, 1 + np.sqrt(sides.prod(axis=1).clip(min=0)) / 12)
            caption = tag("figcaption", f"Query {query}: {len(boxes)}")
            yield tag("figure", scene(None, 100, 100, *dots), caption)


def _glance(record: Record, explanation: Explanation, query: int, box: np.ndarray) -> Html:
    (height, width), (places, weights) = record.size, map(np.asarray, explanation.glance)
    extent, shares = np.array([width, height]), weights[query] / weights[query].max()
    if len(places) == 1 < len(weights):
        marks = [stretched(_heat_map(places[0], shares), "png", width, height)]
    else:
        radii = max(record.size) / 70 * np.sqrt(shares).clip(min=0.2)
        marks = list(map(_dot, places[query] * extent, radii))
    framed = tag("g", outline(box * np.tile(extent, 2)), class_="hit")
    return scene(record.image(), width, height, tag("g", *marks, class_="glance"), framed)


def _heat_map(centres: Float[np.ndarray, "cells 2"], shares: np.ndarray) -> bytes:
    """Darkens the cells that get little attention."""
    on_image = (centres < 1).all(axis=1)
    grid = np.sqrt(shares[on_image]).reshape(-1, len(np.unique(centres[on_image, 0])), 1)
    pixels = np.concatenate([grid * _HEAT, np.full_like(grid, 150)], axis=-1).astype(np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "png")
    return file.getvalue()


def _dot(centre: np.ndarray, radius: float) -> Html:
    return tag("circle", cx=f"{centre[0]:.1f}", cy=f"{centre[1]:.1f}", r=f"{radius:.1f}")
