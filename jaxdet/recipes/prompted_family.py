"""Fine-tuning an open-vocabulary detector."""

from collections.abc import Sequence
from typing import Any

from jaxdet.config import part
from jaxdet.data import LargeScaleJitter, RandomFlip
from jaxdet.data.record import Record
from jaxdet.models import OwlVit
from jaxdet.recipes.common import echo_if_frozen
from jaxdet.training import AdamW, Experiment, Group, LinearDecay

_FROZEN = ("text/*", "backbone/stem/*", "backbone/first_norm/*", "backbone/layer[0-7]/*")
_COMPUTE_FOR_FULL_SIZE = 60.0


def owl_vit() -> Experiment:
    """OWL-ViT B/32, asked for your classes by name. It still takes new prompts afterwards."""
    optimizer = AdamW(
        learning_rate=3e-5,  # a higher one makes it forget other classes
        schedule=LinearDecay(),
        groups=(Group("text", ("text/*",), rate=0.05),),
        frozen=_FROZEN,
    )
    return Experiment(
        model=OwlVit(),
        weights="google/owlvit-base-patch32",
        image_size=768,
        augment=(RandomFlip(), LargeScaleJitter(0.85, 1.15)),
        optimizer=optimizer,
        batch_size=2,
        minutes=10,
        evaluations=2,
        rules=(shrink_unless_affordable, echo_if_frozen),
    )


@part
def shrink_unless_affordable(experiment: Experiment, records: Sequence[Record]) -> dict[str, Any]:
    return {} if (experiment.compute or 0) >= _COMPUTE_FOR_FULL_SIZE else {"image_size": 512}
