"""BCCD as VOC, as CSV, as converted COCO and through TFDS."""

from collections import defaultdict
from itertools import count

from jaxdet.data import open_dataset, write_coco
from tests.data.builders import catalogue_features, define, voc_example
from tests.data.fixtures import write

_BUILDERS = count()


def bccd_forms(original, scratch):
    header, *lines = (original / "test.csv").read_text().splitlines()
    images, examples = original / "BCCD/JPEGImages", {}
    for split in ("train", "val", "test"):
        stems = set((original / f"BCCD/ImageSets/Main/{split}.txt").read_text().split())
        own = [line for line in lines if line.partition(".")[0] in stems]
        write(scratch / f"csv/{split}.csv", "\n".join([header, *own]))
        objects = defaultdict(list)
        for file, name, *numbers in (line.split(",") for line in own):
            x1, x2, y1, y2 = map(int, numbers)
            objects[file].append((name, x1, y1, x2, y2, False))
        examples[split] = [voc_example(images / file, o, 640, 480) for file, o in objects.items()]
    (scratch / "csv/images").symlink_to(images)
    builder = f"bccd_{next(_BUILDERS)}"  # a name can be registered only once
    define(builder, catalogue_features("voc", ["Platelets", "RBC", "WBC"]), examples)
    write_coco(open_dataset(original / "BCCD"), scratch / "coco")
    return {
        "voc": original / "BCCD",
        "csv": scratch / "csv",
        "coco": scratch / "coco",
        "tfds": f"tfds:{builder}",
    }
