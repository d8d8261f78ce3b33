"""Real TFDS builders with the catalogue's features, which hold any examples."""

import numpy as np
import tensorflow_datasets as tfds

features = tfds.features


def catalogue_features(kind, names):
    label, bbox = features.ClassLabel(names=names), features.BBoxFeature()
    whole = {"id": np.int64, "area": np.int64, "bbox": bbox, "label": label}
    voc = {
        "pose": features.ClassLabel(names=["frontal"]),
        "is_truncated": np.bool_,
        "is_difficult": np.bool_,
    }
    return {"image": features.Image()} | {
        "coco": {
            "image/filename": features.Text(),
            "image/id": np.int64,
            "objects": features.Sequence(whole | {"is_crowd": np.bool_}),
        },
        "voc": {
            "image/filename": features.Text(),
            "labels": features.Sequence(label),
            "objects": features.Sequence({"bbox": bbox, "label": label} | voc),
        },
        "lvis": {
            "image/id": np.int64,
            "neg_category_ids": features.Sequence(label),
            "objects": features.Sequence(
                whole | {"segmentation": features.Image(shape=(None, None, 1))}
            ),
        },
        "open_images_v4": {
            "image/filename": features.Text(),
            "objects": features.Sequence({"label": features.ClassLabel(names=["other"])}),
            "bobjects": features.Sequence(
                {
                    "bbox": bbox,
                    "label": label,
                    "is_group_of": np.int8,
                    "source": features.ClassLabel(names=["xclick"]),
                }
            ),
        },
        "kitti": {
            "image/file_name": features.Text(),
            "objects": features.Sequence(
                {
                    "bbox": bbox,
                    "type": label,
                    "occluded": features.ClassLabel(names=["no"]),
                    "rotation_y": np.float32,
                }
            ),
        },
    }[kind]


def define(name, own_features, splits):
    """Registers a builder, as a class statement in a user's file does."""

    class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=features.FeaturesDict(own_features))

        def _split_generators(self, _):
            return {split: self._generate_examples(own) for split, own in splits.items()}

        def _generate_examples(self, examples):
            yield from enumerate(examples)

    return type(name, (Builder,), {"name": name, "__module__": __name__})


def voc_example(image, objects, width, height):
    """As the catalogue's builder makes it, of (name, xmin, ymin, xmax, ymax, difficult)."""
    return {
        "image": image,
        "image/filename": image.name,
        "labels": [],
        "objects": [
            {
                "label": name,
                "bbox": features.BBox(y1 / height, x1 / width, y2 / height, x2 / width),
                "pose": 0,
                "is_truncated": False,
                "is_difficult": difficult,
            }
            for name, x1, y1, x2, y2, difficult in objects
        ],
    }
