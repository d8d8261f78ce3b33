"""OWL-ViT (Minderer et al., 2022): each patch predicts a box, and an embedding to match prompts."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxdet import ops
from jaxdet.backbones import ClipText, ClipVision
from jaxdet.config import part, require
from jaxdet.detector import PromptedDetector
from jaxdet.layers.dense import Linear, Mlp, gelu
from jaxdet.layers.features import FeatureMap, join_levels
from jaxdet.layers.norms import LayerNorm
from jaxdet.layers.positions import cell_grid
from jaxdet.losses import SetLoss, focal_set_loss
from jaxdet.matching import Predictions
from jaxdet.models.decoding import Decoder, TopK
from jaxdet.models.heads import RARE, SMALL
from jaxdet.precision import exact
from jaxdet.structures import Detections, Images, Losses, Targets

_NEAR_THE_BEST = 0.8  # of the best IoU with an example's box
_IMPOSSIBLE = -1e4


class Objects(NamedTuple):
    """What each patch sees, whatever the prompts are."""

    boxes: Float[Array, "batch patches 4"]
    embeddings: Float[Array, "batch patches features"]
    shift: Float[Array, "batch patches 1"]
    scale: Float[Array, "batch patches 1"]
    valid: Bool[Array, "batch patches"]


class ObjectHead(nn.Module):
    features: int

    @nn.compact
    @exact()
    def __call__(self, patches: FeatureMap, span: Int[Array, "batch 2"]) -> Objects:
        """Boxes are predicted in fractions of `span` patches."""
        x, zeros = LayerNorm(name="norm")(join_levels([patches.values])), nn.initializers.zeros
        offsets = Mlp((x.shape[-1],) * 2, 4, last_init=SMALL, activation=gelu, name="box")(x)
        boxes = ops.cxcywh_to_xyxy(nn.sigmoid(offsets + _box_priors(patches, span)))
        return Objects(
            boxes * ops.extent(span * patches.stride),
            Linear(self.features, name="embedding")(x),
            Linear(1, zeros, -1.0, name="shift")(x),
            nn.elu(Linear(1, zeros, -RARE - 1, name="scale")(x)) + 1,
            join_levels([patches.valid]),
        )


@part
class OwlVit(PromptedDetector):
    """A logit is the cosine of a patch and a prompt, shifted and scaled as the patch chooses."""

    backbone: ClipVision = ClipVision()
    text: ClipText = ClipText()
    criterion: SetLoss = focal_set_loss()
    decode: Decoder = TopK()

    def __post_init__(self) -> None:
        require(isinstance(self.backbone, ClipVision), "OWL-ViT's backbone is a ClipVision.")
        needs_background = self.criterion.needs_background
        require(not needs_background, "OWL-ViT has no background class. Use focal_set_loss.")
        super().__post_init__()

    @property
    def context(self) -> int:
        return self.text.context

    def setup(self) -> None:
        self.head = ObjectHead(self.text.features)

    def objects(self, images: Images) -> Objects:
        (patches,) = self.backbone(images)
        return self.head(patches, self.backbone.span(patches.sizes))

    def __call__(self, images: Images) -> Predictions:
        objects, (prompts, labels) = self.objects(images), self.prompts()
        with exact():
            cosines = _unit(objects.embeddings) @ _unit(prompts).T
        logits = (cosines + objects.shift) * objects.scale
        if labels is not None:  # a class scores as its best prompt does
            best = jnp.full_like(logits, _IMPOSSIBLE)
            logits = best.at[..., labels].max(logits, mode="drop", wrap_negative_indices=False)
        return Predictions(objects.boxes, logits, valid=objects.valid)

    def loss(self, images: Images, targets: Targets, train: bool) -> Losses:
        return self.criterion(self(images).layer(None), targets, images.sizes)

    def detect(self, images: Images) -> Detections:
        return self.decode(self(images))

    def embed_tokens(
        self, ids: Int[Array, "rows tokens"], positions: Int[Array, "rows tokens"]
    ) -> Float[Array, "rows tokens features"]:
        return _unit(self.text(ids, positions))

    def embed_examples(
        self, images: Images, boxes: Float[Array, "batch 4"]
    ) -> Float[Array, "batch features"]:
        """Of the patches that predict the box, the least ordinary. The others see background."""
        objects = self.objects(images)
        overlaps = jnp.where(objects.valid, ops.iou(objects.boxes, boxes[:, None]), -1)
        is_near = overlaps >= _NEAR_THE_BEST * overlaps.max(-1, keepdims=True)
        mean = objects.embeddings.mean(1, keepdims=True, where=objects.valid[..., None])
        likeness = jnp.where(is_near, (objects.embeddings * mean).sum(-1), jnp.inf)
        return _unit(objects.embeddings[jnp.arange(len(boxes)), likeness.argmin(-1)])


def _box_priors(
    patches: FeatureMap, span: Int[Array, "batch 2"]
) -> Float[Array, "batch patches 4"]:
    """As logits, a box of one patch around each patch's far corner."""
    corners = cell_grid(patches, 1.0).reshape(-1, 2)
    boxes = jnp.hstack([corners, jnp.ones_like(corners)]) / ops.extent(span)
    shares = boxes.clip(max=1)
    return jnp.log(shares + 1e-4) - jnp.log(1 - shares + 1e-4)


def _unit(x: Float[Array, "... features"]) -> Float[Array, "... features"]:
    return x * jax.lax.rsqrt((x * x).sum(-1, keepdims=True) + 1e-12)
