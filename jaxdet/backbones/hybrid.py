"""RT-DETR's hybrid encoder: attention within the coarsest level, convolutions between levels."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxdet.backbones.necks import Neck, enlarged
from jaxdet.config import part, require, require_positive
from jaxdet.layers.blocks import RepConv, conv_bn
from jaxdet.layers.dense import gelu
from jaxdet.layers.features import FeatureMap
from jaxdet.layers.positions import cell_positions
from jaxdet.layers.tokens import Tokens
from jaxdet.layers.transformer import Transformer, check_sizes
from jaxdet.remat import recomputable


class Fusion(nn.Module):
    inner: int
    depth: int

    @nn.compact
    @recomputable
    def __call__(self, arriving: Float[Array, "batch h w c"], level: FeatureMap) -> FeatureMap:
        width = level.values.shape[-1]
        both = level.with_values(jnp.concatenate([arriving, level.values], axis=-1))
        x, bypass = (conv_bn(self.inner, 1, 1, nn.silu, name)(both) for name in ("entry", "bypass"))
        for index in range(self.depth):
            x = RepConv(name=f"block{index}")(x)
        x = x.with_values(x.values + bypass.values)
        return x if self.inner == width else conv_bn(width, 1, 1, nn.silu, "exit")(x)


@part
class HybridEncoder(Neck):
    """Each fusion has `depth` blocks, which are `expansion` times the model's width."""

    layers: int = 1
    heads: int = 8
    hidden: int = 1024
    expansion: float = 1.0
    depth: int = 3

    def __post_init__(self) -> None:
        require_positive(self, "heads", "hidden", "expansion")
        require(
            min(self.layers, self.depth) >= 0, "neck.layers and neck.depth must not be negative."
        )
        super().__post_init__()

    @nn.compact
    def __call__(self, stages: list[FeatureMap], width: int) -> list[FeatureMap]:
        check_sizes(width, self.heads, 0)
        sizes = max(1, int(width * self.expansion)), self.depth
        levels = [
            conv_bn(width, 1, 1, None, f"input{i}")(x) for i, x in enumerate(self.last(stages))
        ]

        top = levels[-1]
        tokens = Tokens.of(top)._replace(positions=cell_positions(top).reshape(1, -1, width))
        attention = Transformer(
            self.layers, self.heads, self.hidden, 0, activation=gelu, name="attention"
        )
        content = attention(tokens, train=False)[-1].content
        levels[-1] = top.with_values(content.reshape(top.values.shape))

        for step, index in enumerate(reversed(range(len(levels) - 1))):
            levels[index + 1] = conv_bn(width, 1, 1, nn.silu, f"lateral{step}")(levels[index + 1])
            arriving = enlarged(levels[index + 1], levels[index])
            levels[index] = Fusion(*sizes, name=f"top_down{step}")(arriving, levels[index])
        for index in range(len(levels) - 1):
            arriving = conv_bn(width, 3, 2, nn.silu, f"reduce{index}")(levels[index]).values
            levels[index + 1] = Fusion(*sizes, name=f"bottom_up{index}")(
                arriving, levels[index + 1]
            )

        outputs = [conv_bn(width, 1, 1, None, f"output{i}")(x) for i, x in enumerate(levels)]
        for index in range(self.extra):
            source = outputs[-1] if index else levels[-1]
            outputs.append(conv_bn(width, 3, 2, None, f"output{len(outputs)}")(source))
        return [x.map(lambda values: values.astype(float)) for x in outputs]
