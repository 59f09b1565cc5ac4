import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from rvsl.data.file_checks import inspect_images
from rvsl.data.images import load_depth, load_pixels, load_rgb
from rvsl.errors import UserError

RED = Image.new("RGB", (8, 4), (200, 30, 30))


@pytest.mark.parametrize(
    ("name", "image", "colour"),
    [
        *[(f"xe máy 車.{extension}", RED, (200, 30, 30)) for extension in ("JPG", "png", "webp", "BMP", "tiff")],
        ("grey.png", Image.new("L", (8, 4), 90), (90, 90, 90)),
        ("palette.png", RED.quantize(), (200, 30, 30)),
        ("cmyk.jpg", RED.convert("CMYK"), (200, 30, 30)),
        ("hidden.png", Image.new("RGBA", (8, 4), (200, 30, 30, 0)), (255, 255, 255)),
        ("half.png", Image.new("LA", (8, 4), (0, 128)), (127, 127, 127)),
        ("deep.png", Image.fromarray(np.full((4, 8), 100 * 257, np.uint16)), (100, 100, 100)),
        ("deep.tif", Image.fromarray(np.full((4, 8), 100 * 257, np.uint16)), (100, 100, 100)),
        *[
            (f"{bits} bits.png", Image.fromarray(np.full((4, 8), 0.4 * 2**bits, np.uint16)), (102,) * 3)
            for bits in (8, 10, 12, 14)
        ],
        *[
            (f"to {white}.tif", Image.fromarray(np.full((4, 8), 0.4 * white, np.float32)), (102,) * 3)
            for white in (1, 255, 65535)
        ],
        ("whole.tif", Image.fromarray(np.full((4, 8), 102, np.int32)), (102,) * 3),
        *[(f"rare.{extension}", RED, (200, 30, 30)) for extension in ("gif", "jpe", "ppm", "jp2")],
        ("dot.png", RED.resize((1, 1)), (200, 30, 30)),
    ],
)
def test_images_as_people_have_them(tmp_path, name, image, colour):
    image.save(tmp_path / name)
    pixels = load_pixels(tmp_path / name, 32)
    assert pixels.shape == (32, 32, 3)
    assert np.abs(pixels - np.array(colour)).max() <= 3
    assert inspect_images([str(tmp_path / name)]) == ({str(tmp_path / name): image.size}, [])


@pytest.mark.parametrize("extension", ["jpg", "png", "tiff", "webp"])
def test_exif_rotation(tmp_path, extension):
    image, exif, path = Image.new("RGB", (32, 16)), Image.Exif(), tmp_path / f"turned.{extension}"
    image.paste("white", (0, 0, 16, 16))
    exif[0x0112] = 6
    image.save(path, exif=exif)
    upright = np.asarray(load_rgb(path))
    assert upright.shape == (32, 16, 3)
    assert upright[:12].min() > 200 > 50 > upright[-12:].max()
    assert inspect_images([str(path)])[0] == {str(path): (16, 32)}


@pytest.mark.parametrize("level", [np.nan, -40, 1e6])
def test_levels_on_no_known_scale_are_refused_before_the_run(tmp_path, level):
    Image.fromarray(np.full((4, 8), level, np.float32)).save(tmp_path / "odd.tif")
    assert "odd.tif cannot be decoded (its levels run from" in inspect_images([str(tmp_path / "odd.tif")])[1][0]


def test_12_bits_in_a_16_bit_colour_png_are_not_read_as_black(tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    for level in (2000, 32896):
        parts = {
            b"IHDR": struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0),
            b"IDAT": zlib.compress(struct.pack(">B3H", 0, *[level] * 3)),
            b"IEND": b"",
        }
        (tmp_path / f"{level}.png").write_bytes(
            b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts, parts.values(), strict=True))
        )
    assert load_rgb(tmp_path / "32896.png").getpixel((0, 0)) == (128, 128, 128)
    assert "use only the lower bits" in inspect_images([str(tmp_path / "2000.png")])[1][0]


def test_a_16_bit_depth_map_keeps_its_precision(tmp_path):
    Image.fromarray(np.full((4, 4), 1000, np.uint16)).save(tmp_path / "depth.png")
    assert load_depth(tmp_path / "depth.png", (3, 2)) == pytest.approx(np.full((1, 2, 3), 1000 / 65535))


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [8_001, 10_000, 60_000])
def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path, side):
    RED.save(tmp_path / "huge.png")
    data = bytearray((tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(UserError, match=r"huge\.png has more than 64,000,000 pixels"):
        load_rgb(tmp_path / "huge.png")


def test_the_check_decodes_a_file_again_only_when_it_changes(tmp_path, monkeypatch):
    path = tmp_path / "a.jpg"
    Image.effect_noise((64, 64), 50).save(path)
    inspect_images([str(path)])
    with monkeypatch.context() as patch:
        patch.setattr("rvsl.data.file_checks.load_thumbnail", None)
        assert inspect_images([str(path)]) == ({str(path): (64, 64)}, [])
    path.write_bytes(path.read_bytes()[:-300])
    assert "a.jpg cannot be decoded" in inspect_images([str(path)])[1][0]
