"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

DATA_HELP = "A COCO, VOC, YOLO, CSV, KITTI or CVAT dataset, tfds:NAME, or 'shapes'."
MODEL_HELP = "A run folder, an exported bundle, or a hub id or folder of a published model."

Model = Annotated[str, Argument(help=MODEL_HELP)]
Data = Annotated[str, Argument(help=DATA_HELP)]
DataOption = Annotated[str, Option(help=DATA_HELP)]
Overrides = Annotated[list[str] | None, Argument(help="Settings, as dotted.key=value.")]
SplitName = Annotated[str | None, Option(help="Default: val, else test, else the only one.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
ExperimentFile = Annotated[Path | None, Option(help="The file that defines a run's custom parts.")]
Changes = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change model.decode, image_size, short_side, stretch or precision.",
    ),
]
ProtocolName = Annotated[
    Literal["coco", "voc07", "voc12", "lvis", "openimages"], Option(case_sensitive=False)
]
Iou = Annotated[float | None, Option(help="One IoU for a hit. Default: the protocol's.")]
MaxDetections = Annotated[
    int | None, Option(help="How many count for each image and class. Default: the protocol's.")
]
Tile = Annotated[
    int | None, Option(metavar="PIXELS", help="Also look at tiles of this side, for small objects.")
]
Overlap = Annotated[
    float | None, Option(help="The share of a side that tiles share. Default: 0.25.")
]
Images = Annotated[list[Path], Argument(help="Image files, or folders of them.")]
Threshold = Annotated[
    float | None, Option(help="The lowest score to keep. Default: 0.5, or 0.1 for a new phrase.")
]
Prompt = Annotated[
    list[str] | None,
    Option(help="What an open-vocabulary model finds: cat, or 'couch=sofa|settee'. Repeat it."),
]
PromptFile = Annotated[Path | None, Option(metavar="FILE", help="One --prompt on each line.")]
Example = Annotated[
    list[str] | None,
    Option(metavar="NAME=IMAGE[@X1,Y1,X2,Y2]", help="Find things like this one. Repeat it."),
]
Template = Annotated[
    list[str] | None, Option(help="Such as 'a photo of a {}'. Several are averaged.")
]
