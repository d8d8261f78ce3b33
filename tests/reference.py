"""Seeded inputs, shared with the scripts that record the peers, so that no weights are stored."""

import zlib

import numpy as np

# Two images of one batch. The first is wide enough for anchors at the very edge of the image.
DEFORMABLE_SIZES = ((45, 419), (75, 139))
RT_DETR_SIZES = ((64, 416), (96, 160))
VIT_SIZES = ((42, 154), (98, 56))
FCOS_SIZE = (256, 384)


def _rng(name):
    return np.random.RandomState(zlib.crc32(name.encode()))


def seeded_tensor(name, shape):
    """Values that keep activations alive, and leave no tensor at a value that hides a fault."""
    noise = _rng(name).standard_normal(shape)
    if name.endswith("running_var") or (len(shape) == 1 and name.endswith("weight")):
        return np.exp(0.2 * noise).astype(np.float32)
    if "query_position" in name:
        return (3 * noise).astype(np.float32)
    fan_in = np.prod(shape[1:]) if len(shape) > 1 else 100
    return (noise / np.sqrt(fan_in)).astype(np.float32)


def probe(name, shape):
    """A gradient is recorded as its norm and its product with this."""
    return _rng("probe " + name).standard_normal(shape).astype(np.float32)


def seeded_batch(height, width):
    """Two blocky images, and for each its labels and boxes as centre and size in fractions."""
    rng = _rng("batch")
    blocks = rng.randint(256, size=(2, height // 5 + 1, width // 5 + 1, 3), dtype=np.uint8)
    pixels = blocks.repeat(5, axis=1).repeat(5, axis=2)[:, :height, :width]
    labels = [rng.randint(3, size=count) for count in (4, 2)]
    boxes = [
        np.hstack([rng.uniform(0.3, 0.7, (len(own), 2)), rng.uniform(0.1, 0.5, (len(own), 2))])
        for own in labels
    ]
    return pixels, labels, boxes


def seeded_candidates(count, side=1000):
    """Clustered xyxy boxes from 2% to all of `side`, with scores and labels."""
    rng = _rng("candidates")
    sides = side * 0.02 * 50 ** rng.rand(count // 5, 1) * rng.uniform(0.6, 1, (count // 5, 2))
    corner = rng.rand(*sides.shape) * (side - sides)
    jitter = 0.15 * rng.uniform(-1, 1, (5, len(sides), 4)) * np.tile(sides, 2)
    boxes = (np.hstack([corner, corner + sides]) + jitter).reshape(-1, 4).astype(np.float32)
    return boxes, rng.rand(len(boxes)).astype(np.float32), rng.randint(3, size=len(boxes))


PROPOSALS, SAMPLED = 100, 32  # of the R-CNNs
REGIONS_SIZE = (512, 640)


def seeded_detector(shapes):
    """As `seeded_tensor`, with modest deltas, and SSD's pixels of up to 255 brought down."""
    gains = {"bbox": 0.2, "regression_head.module": 0.2, "features.0.": 0.02, "scale_weight": 20}
    return {
        name: seeded_tensor(name, shape) * next((g for k, g in gains.items() if k in name), 1)
        for name, shape in shapes.items()
    }


def group_of(name):
    return ".".join(name.split(".")[:2])


def seeded_objects(height, width, has_masks=False):
    """Boxes are xyxy. Those with masks are 56 whole pixels wide, so that a grid loses nothing."""
    pixels, labels, boxes = seeded_batch(height, width)
    centres = [own[:, :2] * (width, height) for own in boxes]
    if has_masks:
        grids = [255 * (_rng("masks").rand(len(own), 7, 7) > 0.5) for own in labels]
        grids = [own.repeat(8, axis=1).repeat(8, axis=2).astype(np.uint8) for own in grids]
        return pixels, labels, [np.hstack([c.round() - 28, c.round() + 28]) for c in centres], grids
    halves = [own[:, 2:] * (width, height) / 2 for own in boxes]
    return (
        pixels,
        labels,
        [np.hstack([c - h, c + h]) for c, h in zip(centres, halves, strict=True)],
        None,
    )


def seeded_regions():
    """Maps at strides 4 to 32, and two images' boxes of all sizes, some of them partly outside."""
    height, width = REGIONS_SIZE
    maps = [probe(str(s), (2, height // s, width // s, 3)) for s in (4, 8, 16, 32)]
    boxes = seeded_candidates(100, 700)[0][:40].reshape(2, 20, 4) - 30
    boxes[0, :3] = (-60, -50, 560, 500), (100, 100, 101, 103), (600, 480, 700, 600)
    return maps, boxes


PHRASES = ("cat", "A  Cat's hat", "caf\u00e9 x_12!", "tan cat")


def small_vocabulary(alphabet):
    """CLIP's `vocab.json` and `merges.txt`, with a few merges."""
    letters, merges = sorted(alphabet), ["c a", "ca t</w>", "a t</w>", "t a"]
    tokens = [*letters, *(x + "</w>" for x in letters), *(m.replace(" ", "") for m in merges)]
    tokens += ["<|startoftext|>", "<|endoftext|>"]
    return {token: id for id, token in enumerate(tokens)}, merges
