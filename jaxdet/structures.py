"""The arrays that pass between data, models and the trainer.

Boxes are float32 xyxy in canvas pixels. Labels run from 0 to classes - 1, with no background.
A mask is a small grid that fills its box: how much of each cell is the object's, out of 255 in
targets and out of 1 in detections. A target with no mask has zeros.
Batches hold NumPy arrays on the host and JAX arrays on a device.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from jaxtyping import Array, Bool, Float, Int, UInt8

# Flax variables: nested dicts of arrays, by collection and then by module.
Variables = dict[str, Any]
# In a training step, a layer may update the first collection. The second repeats its frozen params.
STATISTICS, FROZEN = "batch_stats", "frozen"
# Where attention notes its `Glance`, if the collection is mutable.
GLANCES = "intermediates"
# What an open-vocabulary model is asked to find.
PROMPTS = "prompts"

# The lowest score of a detection that is shown, unless the user asks otherwise.
DEFAULT_THRESHOLD = 0.5


class Needs(NamedTuple):
    """What a model takes besides pixels and boxes: objects' masks, or so many proposals."""

    masks: bool = False
    proposals: int = 0


class Images(NamedTuple):
    """Images at the top left of one canvas, with their unpadded heights and widths.

    `proposals` are for a model that needs them. Empty boxes fill the unused slots.
    """

    pixels: UInt8[Array, "batch height width 3"]
    sizes: Int[Array, "batch 2"]
    proposals: Float[Array, "batch proposals 4"] | None = None


class Targets(NamedTuple):
    boxes: Float[Array, "*batch slots 4"]
    labels: Int[Array, "*batch slots"]
    valid: Bool[Array, "*batch slots"]
    masks: UInt8[Array, "*batch slots side side"] | None = None


class Detections(NamedTuple):
    boxes: Float[Array, "batch detections 4"]
    scores: Float[Array, "batch detections"]
    labels: Int[Array, "batch detections"]
    valid: Bool[Array, "batch detections"]
    masks: Float[Array, "batch detections side side"] | None = None


class Phrases(NamedTuple):
    """Phrases end to end in rows. `positions` restart at each, and `ends` index the flat rows."""

    ids: Int[Array, "rows tokens"]
    positions: Int[Array, "rows tokens"]
    ends: Int[Array, " phrases"]


class Glance(NamedTuple):
    """Where queries looked, as x and y in fractions of the unpadded image, and how much.

    Places that all queries share are the centres of a grid's cells.
    """

    places: Float[Array, "batch queries_or_1 places 2"]
    weights: Float[Array, "batch queries places"]


class Explanation(NamedTuple):
    """Each query's likeliest detection, and its glance in the last layer."""

    queries: Detections
    glance: Glance


class Term(NamedTuple):
    """One loss, left undivided so that the normaliser can first be summed over devices."""

    total: Float[Array, ""]
    normaliser: Float[Array, ""]
    weight: Float[Array, ""] | float = 1.0

    @property
    def value(self) -> Float[Array, ""]:
        return self.weight * self.total / self.normaliser.clip(min=1)


class Losses(NamedTuple):
    """Named terms, means to log beside them, and whether the step may be trusted.

    Where matching is one to one, `matches` holds each target's query in the last layer, or -1.
    `taught` says which targets have a positive query.
    """

    terms: dict[str, Term]
    diagnostics: dict[str, Term]
    ok: Bool[Array, ""] | bool = True
    matches: Int[Array, "batch slots"] | None = None
    taught: Bool[Array, "batch slots"] | None = None

    @property
    def total(self) -> Float[Array, ""]:
        first, *rest = (term.value for term in self.terms.values())
        return sum(rest, first)

    @property
    def values(self) -> dict[str, Float[Array, ""]]:
        """Everything to log, under its name in `metrics.jsonl`."""
        terms = {f"loss_{name}": term.value for name, term in self.terms.items()}
        return {"loss": self.total} | terms | {n: t.value for n, t in self.diagnostics.items()}

    def including(self, prefix: str, other: Losses) -> Losses:
        """These and another stage's losses, whose names gain a prefix."""
        terms, diagnostics = (
            own | {f"{prefix}_{name}": term for name, term in added.items()}
            for own, added in ((self.terms, other.terms), (self.diagnostics, other.diagnostics))
        )
        return self._replace(terms=terms, diagnostics=diagnostics, ok=self.ok & other.ok)
