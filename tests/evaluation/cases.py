"""Seeded random truth and detections, with crowds, tied scores and empty images."""

import numpy as np

from tests.helpers import coco_document

CLASSES = [{"id": 3 * n + 1, "name": f"class {n}", "frequency": "rcf"[n % 3]} for n in range(6)]
LVIS_CASES = [(0, 300), (1, 300), (2, 12)]  # seeds and detection limits


def detection(image, category, box, score=0.9):
    return {"image_id": image, "category_id": category, "bbox": box, "score": score}


def random_case(seed, crowds=0.1, images=14):
    """Two images have no objects, and one has no detections."""
    rng, objects, results = np.random.default_rng(seed), [], []

    def random_box():
        return rng.uniform([-5, -5, 5, 5], [200, 200, 150, 150])

    def category():
        return CLASSES[rng.integers(len(CLASSES))]["id"]

    for _ in range(90):
        image, label, box = int(rng.integers(images - 2)), category(), random_box()
        fields = {"area": box[2] * box[3] * 0.7, "iscrowd": int(rng.random() < crowds)}
        objects.append((image, label, box.tolist(), fields))
        for _ in range(rng.integers(4) if image else 0):
            near = box + rng.normal(0, 0.08, 4) * np.tile(box[2:], 2)
            said = label if rng.random() < 0.8 else category()
            results.append(detection(image, said, near.tolist(), round(rng.random(), 1)))
    for image in rng.integers(1, images, size=60).tolist():
        results.append(detection(image, category(), random_box().tolist(), round(rng.random(), 1)))
    document = coco_document(objects, CLASSES, images) | {"info": {}}
    for annotation in document["annotations"]:
        annotation["id"] += 1  # the oracles miscount the id 0
    return document, results


def federated_case(seed):
    (document, results), rng = random_case(seed, crowds=0), np.random.default_rng(seed)
    for image in document["images"]:
        present = {
            a["category_id"] for a in document["annotations"] if a["image_id"] == image["id"]
        }
        chosen = [category["id"] for category in CLASSES if rng.random() < 0.4]
        image["neg_category_ids"] = [id for id in chosen if id not in present]
        image["not_exhaustive_category_ids"] = [id for id in chosen if id in present]
    return document, results
