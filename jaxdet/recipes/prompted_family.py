"""Fine-tuning an open-vocabulary detector."""

from jaxdet.data import LargeScaleJitter, RandomFlip
from jaxdet.models import OwlVit
from jaxdet.recipes.common import echo_if_frozen
from jaxdet.training import AdamW, Experiment, Group, LinearDecay


def owl_vit() -> Experiment:
    """OWL-ViT B/32, asked for your classes by name. It still takes new prompts afterwards."""
    optimizer = AdamW(
        learning_rate=3e-4,
        schedule=LinearDecay(),
        groups=(
            Group("backbone", ("backbone/*",), rate=0.1),
            Group("text", ("text/*",), rate=0.01),
        ),
        frozen=("backbone/*", "text/*"),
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
        rules=(echo_if_frozen,),
    )
