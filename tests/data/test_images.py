import io
import re
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from jaxdet.data import open_dataset
from jaxdet.data.images import read_image, read_pixels, upright_size
from jaxdet.errors import UserError
from tests.data.fixtures import coco
from tests.helpers import write_image

READERS = pytest.mark.parametrize("read", [read_image, read_pixels])


def encoded(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@READERS
@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("RGB", "jpeg", {"progressive": True}),
        ("L", "jpeg", {}),
        ("CMYK", "jpeg", {}),
        ("CMYK", "tiff", {}),
        ("RGBA", "png", {}),
        ("LA", "png", {}),
        ("P", "png", {"transparency": b"\x80\x80"}),
        ("P", "gif", {}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_every_kind_of_image_gives_its_colour(mode, kind, options, read):
    colour = (102, 102, 102) if "L" in mode else (204, 102, 51)
    pixels = np.asarray(
        read(encoded(Image.new("RGB", (9, 6), colour).convert(mode), kind, **options))
    )
    np.testing.assert_allclose(pixels.astype(int), np.full((6, 9, 3), colour), atol=2)


@READERS
@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_sixteen_bit_images_are_rescaled(kind, read):
    image = Image.fromarray(np.full((2, 4), 0x8000, np.uint16))
    assert (np.asarray(read(encoded(image, kind))) == 128).all()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_training_and_prediction_decode_alike(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    pixels = np.random.default_rng(0).integers(256, size=(24, 40, 3), dtype=np.uint8)
    file = encoded(Image.fromarray(pixels), "jpeg", exif=exif)
    np.testing.assert_array_equal(read_pixels(file), read_image(file))
    assert read_pixels(file).shape[:2] == upright_size(file)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_rotation_is_applied_and_checked(suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = coco(tmp_path) / "train.json"
    file.write_text(file.read_text().replace("0.png", f"0.{suffix}"))
    write_image(tmp_path / f"images/0.{suffix}", 20, 40, exif=exif)
    (record,) = open_dataset(tmp_path).split().records
    record.verify()
    assert record.image().size == (40, 20)
    write_image(tmp_path / f"images/0.{suffix}", 40, 20, exif=exif)
    with pytest.raises(UserError, match=re.escape("is 20x40 when upright")):
        record.verify()


@READERS
def test_a_truncated_jpeg_is_refused(read, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(99, 99, 3), dtype=np.uint8)
    (tmp_path / "cut.jpg").write_bytes(encoded(Image.fromarray(pixels), "jpeg")[:-2000])
    with pytest.raises(UserError, match=r"cut\.jpg: unreadable image .*truncated"):
        read(tmp_path / "cut.jpg")


@READERS
def test_too_many_pixels_are_refused_from_the_header(read):
    file = encoded(Image.new("L", (1, 1)), "png")
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + file[24:29]
    with pytest.raises(UserError, match="exceeds limit of 178956970 pixels"):
        read(file[:12] + header + struct.pack(">I", zlib.crc32(header)) + file[33:])
