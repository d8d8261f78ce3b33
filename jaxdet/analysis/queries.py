"""Where a model's queries look, and where each one tends to fire."""

import io
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from jaxtyping import Float
from PIL import Image

from jaxdet.analysis.pictures import outline, scene, stretched
from jaxdet.data import Category, Record, Sizing
from jaxdet.markup import Html, tag
from jaxdet.structures import Detections, Explanation, Glance

_STUDIED_IMAGES, _GLANCED_IMAGES = 500, 12
_GLANCES, _GLANCES_AN_IMAGE, _BUSIEST = 8, 2, 24
_HEAT = (255, 230, 0)


class QueryStudy:
    """A query fires when its score reaches a threshold."""

    def __init__(
        self, records: Sequence[Record], sizing: Sizing, classes: Sequence[Category]
    ) -> None:
        self._waiting, self._sizing, self._classes = enumerate(records), sizing, classes
        self._stride = math.ceil(len(records) / _STUDIED_IMAGES)
        self.seen: list[Detections] = []  # with boxes in fractions of the image
        self._glances: list[tuple[Record, Glance]] = []

    def add(self, explanation: Explanation) -> None:
        """Takes each record's in turn, and keeps a bounded part."""
        index, record = next(self._waiting)
        if index % self._stride == 0:
            queries, extent = (
                explanation.queries,
                np.tile(self._sizing.resized(record.size)[::-1], 2),
            )
            self.seen.append(queries._replace(boxes=(queries.boxes / extent).clip(0, 1)))
            if len(self._glances) < _GLANCED_IMAGES:
                self._glances.append((record, explanation.glance))

    def fired(self, threshold: float) -> dict[int, list[Float[np.ndarray, " 4"]]]:
        """The boxes of each query that ever does."""
        boxes = defaultdict(list)
        for queries in self.seen:
            for query in _firing(queries, threshold):
                boxes[query].append(np.asarray(queries.boxes[query]))
        return boxes

    def glances(self, threshold: float) -> Iterator[Html]:
        chosen = (
            (*pair, queries, query)
            for pair, queries in zip(self._glances, self.seen, strict=False)
            for query in _firing(queries, threshold)[:_GLANCES_AN_IMAGE]
        )
        for record, glance, (boxes, scores, labels, *_), query in islice(chosen, _GLANCES):
            caption = f"Query {query}: {self._classes[int(labels[query])].name} {scores[query]:.2f}"
            picture = _glance(record, glance, query, np.asarray(boxes[query]))
            yield tag("figure", picture, tag("figcaption", caption))

    def habits(self, threshold: float) -> Iterator[Html]:
        """For the busiest queries, the centres of their boxes."""
        fired = self.fired(threshold)
        for query in sorted(fired, key=lambda query: -len(fired[query]))[:_BUSIEST]:
            boxes = 100 * np.array(fired[query])
            centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
            dots = map(_dot, centres, 1 + np.sqrt(sides.prod(axis=1).clip(min=0)) / 12, strict=True)
            caption = tag("figcaption", f"Query {query}: {len(boxes)} times")
            yield tag("figure", scene(None, 100, 100, *dots), caption)


def _firing(queries: Detections, threshold: float) -> list[int]:
    order = np.argsort(-queries.scores, kind="stable")
    return order[(queries.valid & (queries.scores >= threshold))[order]].tolist()


def _glance(record: Record, glance: Glance, query: int, box: np.ndarray) -> Html:
    (height, width), (places, weights) = record.size, map(np.asarray, glance)
    extent, shares = np.array([width, height]), weights[query] / weights[query].max()
    if len(places) == 1 < len(weights):
        marks = [stretched(_heat_map(places[0], shares), "png", width, height)]
    else:
        radii = max(record.size) / 70 * np.sqrt(shares).clip(min=0.2)
        marks = list(map(_dot, places[query] * extent, radii, strict=True))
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
