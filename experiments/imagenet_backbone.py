"""An encoder-only DETR on an ImageNet ResNet-18. Run it with --data PATH."""

from jaxdet import Experiment, backbones, data, models, training

experiment = Experiment(
    model=models.EncoderDetr(backbone=backbones.resnet18(), width=128, hidden=512),
    weights="timm/resnet18.a1_in1k",
    image_size=416,
    augment=(data.RandomFlip(), data.RandomCrop(), data.RandomResize(smallest=0.8)),
    optimizer=training.AdamW(
        learning_rate=1e-3,
        groups=(training.Group("backbone", ("backbone/*",), rate=0.1),),
        frozen=("backbone/stem/*", "backbone/stage1_*"),
    ),
    batch_size=4,
    minutes=5,
)
