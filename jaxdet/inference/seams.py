"""Merging what the whole of an image and its overlapping tiles show.

A model has already removed its doubles within a view, so only different views are compared. A box
that ends at a tile's inner edge is *cut*. It is compared with another only where both views see.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxdet.data.boxes import iou
from jaxdet.data.masks import regridded
from jaxdet.evaluation import Prediction

_SAME_OBJECT = 0.5  # IoU
_EDGE = 0.01  # of a tile's side: this near to its edge, a box may have been cut
_SMALL = 0.5  # of a tile's side
_CREDIBLE = 0.3  # of an object's score, for another sighting to change its box

Views = Int[np.ndarray, "views 4"]


class _Sightings(NamedTuple):
    """Boxes are in the whole image's pixels."""

    boxes: Float[np.ndarray, "n 4"]
    scores: Float[np.ndarray, " n"]
    labels: Int[np.ndarray, " n"]
    view: Int[np.ndarray, " n"]
    is_cut: Bool[np.ndarray, " n"]
    grids: Float[np.ndarray, "n side side"]  # of side 0, without masks


def merge(found: Sequence[Prediction], views: Views) -> Prediction:
    """The first view is the whole image. Each prediction is in its own view's pixels."""
    if len(views) == 1:
        return found[0]
    each = [_worth_keeping(own, index, views) for index, own in enumerate(found)]
    seen = _Sightings(*map(np.concatenate, zip(*each, strict=True)))
    twins: dict[int, list[int]] = defaultdict(list)
    for a, b in _twins(seen, views):
        twins[a].append(b)
        twins[b].append(a)
    boxes, grids = seen.boxes.copy(), seen.grids.copy()
    is_taken, kept = np.zeros(len(boxes), bool), []
    for index in np.argsort(-seen.scores, kind="stable").tolist():
        if not is_taken[index]:
            kept.append(index)
            if index in twins:
                boxes[index], grids[index] = _joined(_claim(index, seen, twins, is_taken), seen)
    masks = None if found[0].mask_grids is None else grids
    merged = replace(
        found[0], boxes=boxes, scores=seen.scores, labels=seen.labels, mask_grids=masks
    )
    return merged.select(np.array(kept, int))


def _joined(pieces: list[int], seen: _Sightings) -> tuple[np.ndarray, np.ndarray]:
    boxes, grids = seen.boxes[pieces], seen.grids[pieces]
    box = np.append(boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0))
    if not grids.size:
        return box, grids[0]
    each = [regridded(grid, own, box, grid.shape) for grid, own in zip(grids, boxes, strict=True)]
    return box, np.max(each, axis=0)


def _worth_keeping(found: Prediction, index: int, views: Views) -> _Sightings:
    """Without what another view is sure to show better."""
    view, tiles = views[index], views[1:]
    side = (tiles[0, 2:] - tiles[0, :2]).max()
    boxes, margin = found.boxes + np.tile(view[:2], 2), _EDGE * side
    cut = (abs(boxes - view) <= margin) & (view != views[0])
    # What each nearby tile shows uncut. Where a box is cut, that tile has to show what follows.
    near = tiles[_touching(view, tiles)]
    inside = np.where(near == views[0], near, near + margin * np.array([1, 1, -1, -1]))
    if index:
        is_outdone = cut.any(axis=1) & _lies_in_one(np.where(cut, view, boxes), inside)
    else:
        is_small = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) < _SMALL * side
        is_outdone = is_small & _lies_in_one(boxes, inside)
    grids = np.zeros((len(boxes), 0, 0)) if found.mask_grids is None else found.mask_grids
    columns = boxes, found.scores, found.labels, np.full(len(boxes), index), cut.any(axis=1), grids
    return _Sightings(*(column[~is_outdone] for column in columns))


def _lies_in_one(boxes: Float[np.ndarray, "n 4"], regions: np.ndarray) -> Bool[np.ndarray, " n"]:
    gaps = (boxes[:, None] - regions) * (1, 1, -1, -1)
    return (gaps >= 0).all(axis=2).any(axis=1)


def _touching(view: Int[np.ndarray, " 4"], views: Views) -> Bool[np.ndarray, " views"]:
    return np.all((view[:2] < views[:, 2:]) & (views[:, :2] < view[2:]), axis=1)


def _twins(seen: _Sightings, views: Views) -> Iterator[list[int]]:
    """Pairs from different views that show one object. Uncut ones may disagree on its class."""
    members = np.split(np.arange(len(seen.view)), np.searchsorted(seen.view, range(1, len(views))))
    for first, view in enumerate(views):
        for second in np.flatnonzero(_touching(view, views[:first])):
            low = np.tile(np.maximum(view, views[second])[:2], 2)
            high = np.tile(np.minimum(view, views[second])[2:], 2)
            shared = np.append(low[:2], high[:2])
            a, b = (
                own[_touching(shared, seen.boxes[own])] for own in (members[first], members[second])
            )
            is_cut = seen.is_cut[a, None] | seen.is_cut[b]
            whole = iou(seen.boxes[a, None], seen.boxes[b])
            part = iou(seen.boxes[a, None].clip(low, high), seen.boxes[b].clip(low, high))
            alike = seen.labels[a, None] == seen.labels[b]
            rows, columns = np.nonzero(np.where(is_cut & alike, part, whole) > _SAME_OBJECT)
            yield from np.stack([a[rows], b[columns]], axis=1).tolist()


def _claim(
    index: int, seen: _Sightings, twins: dict[int, list[int]], is_taken: Bool[np.ndarray, " n"]
) -> list[int]:
    """Takes the other sightings of an object, and gives what shows it: an uncut one, or pieces."""
    pieces, views = [index], {seen.view[index]}
    is_taken[index] = True
    for piece in pieces:
        others = sorted((i for i in twins[piece] if not is_taken[i]), key=lambda i: -seen.scores[i])
        others = [i for i in others if seen.view[i] not in views]
        is_taken[others] = True
        if not seen.is_cut[piece]:
            return [piece]
        for other in others:
            is_credible = seen.scores[other] >= _CREDIBLE * seen.scores[index]
            is_alike = seen.labels[other] == seen.labels[index]
            if is_credible and is_alike and seen.view[other] not in views:
                views.add(seen.view[other])
                pieces.append(other)
    return pieces
