"""The one image loader, for training and inference alike."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Union

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from rvsl.errors import UserError
from rvsl.files import atomic_write

if TYPE_CHECKING:  # Commands that run no network do not wait for torch.
    from torch import Tensor

Image.init()
# Pillow's formats for photographs. It also knows some that run other programs, such as EPS.
FORMATS = tuple(
    name
    for name in ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF", "JPEG2000", "PPM", "QOI")
    if name in Image.OPEN
)
EXTENSIONS = tuple(extension for extension, name in Image.registered_extensions().items() if name in (*FORMATS, "MPO"))
MAX_PIXELS = 64_000_000
_SAVE_OPTIONS = {name: {"quality": 95} for name in ("JPEG", "WEBP", "AVIF")} | {"PNG": {"compress_level": 1}}
_WHITES = (2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)  # as cameras fill a deeper file
_EXIF_ORIENTATION = 0x0112

ImageSource = Union[str, os.PathLike, Image.Image, np.ndarray, "Tensor"]

# Our own, lower limit refuses these images with a clearer message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def open_image(path: str | os.PathLike, contents: BinaryIO | None = None) -> Iterator[Image.Image]:
    """Open a file, or its `contents`, without decoding it. What goes wrong meanwhile is reported under its name."""
    too_large = f"{path} has more than {MAX_PIXELS:,} pixels; crop it to the vehicle"
    try:
        with Image.open(contents or path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise UserError(too_large) from error
    except FileNotFoundError as error:
        raise UserError(f"{path} does not exist") from error
    except UnidentifiedImageError as error:
        raise UserError(f"{path} is not a JPEG, PNG or other image that Pillow reads") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise UserError(f"{path} cannot be decoded ({error})") from error


def as_images(images: Any) -> Iterator[Any]:
    """One image, or many."""
    if isinstance(images, np.ndarray) and images.dtype.kind in "OUT" and images.ndim < 2:  # of paths or images
        return iter(images.reshape(-1))
    if isinstance(images, np.ndarray) or hasattr(images, "is_floating_point"):
        return iter([images] if images.ndim < 4 else images)
    is_many = isinstance(images, Iterable) and not isinstance(images, str | bytes)
    return iter(images if is_many else [images])


def load_rgb(source: ImageSource) -> Image.Image:
    """An upright 8-bit RGB image. Transparent pixels become white."""
    if isinstance(source, str | os.PathLike):
        with open_image(source) as image:
            return load_rgb(image)
    image = _upright(source) if isinstance(source, Image.Image) else _from_array(source)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(_eight_bits(np.asarray(image)))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def cropped(source: ImageSource, box: Sequence[float]) -> Image.Image:
    """The part of an upright image that lies in the box: left, top, width and height, in pixels."""
    image, (left, top, width, height) = load_rgb(source), box
    corners = np.clip(np.round([left, top, left + width, top + height]), 0, image.size * 2)
    if not (corners[2:] - corners[:2] >= 4).all():
        raise UserError(
            f"The box {list(box)} holds under 4 x 4 pixels of the image, which has {image.width} x {image.height}. "
            "Give its left, top, width and height in pixels."
        )
    return image.crop(corners.tolist())


def load_thumbnail(path: str, side: int) -> tuple[Image.Image, tuple[int, int]]:
    """A file stretched to a small square, and its upright (width, height). It fails wherever `load_rgb` would."""
    with open_image(path) as image:
        size = image.size
        draft = image.draft(None, (2 * side, 2 * side))  # A JPEG is still read to its end, but at a smaller size.
        upright = load_rgb(image)
        orientation = image.getexif().get(_EXIF_ORIENTATION, 1)
    box = draft[1] if draft and orientation == 1 else None
    size = upright.size if not draft else size[::-1] if orientation in (5, 6, 7, 8) else size
    return upright.resize((side, side), Image.Resampling.BILINEAR, box), size


def load_depth(path: str | os.PathLike, size: tuple[int, int]) -> np.ndarray:
    """A depth map, where brighter is farther, at (width, height) `size`: (1, H, W) in [0, 1]."""
    with open_image(path) as image:
        depth = _unit_grey(ImageOps.exif_transpose(image))
    if not 0 <= depth.min() <= depth.max() <= 1:
        raise UserError(f"{path} holds depths outside [0, 1]; scale them to that range")
    return np.asarray(Image.fromarray(depth).resize(size, Image.Resampling.BICUBIC)).clip(0, 1)[None]


def load_mask(path: str | os.PathLike, size: int) -> np.ndarray:
    """A view mask stretched to a square: (size, size), uint8, from 0 (background) to 4."""
    with open_image(path) as image:
        mask = np.asarray(ImageOps.exif_transpose(image).resize((size, size), Image.Resampling.NEAREST))
    if mask.ndim != 2 or mask.max() > 4:
        raise UserError(
            f"{path} is not a view mask; give one channel with 0 background, 1 front, 2 back, 3 roof, 4 side"
        )
    return mask.astype(np.uint8)


def load_pixels(source: ImageSource, size: int) -> np.ndarray:
    """An image stretched to a square: (size, size, 3), uint8."""
    return np.asarray(load_rgb(source).resize((size, size), Image.Resampling.BILINEAR))


def to_pil(image: "Tensor") -> Image.Image:
    """(3, H, W) in [0, 1] -> 8-bit RGB."""
    return Image.fromarray(image.permute(1, 2, 0).mul(255).round_().clamp_(0, 255).byte().numpy(force=True))


def save_image(image: Image.Image, path: Path) -> None:
    """Save in the format that the name says, at a high quality."""
    kind = Image.registered_extensions().get(path.suffix.lower(), "PNG")
    with atomic_write(path, sync=False) as file:
        image.save(file, kind, **_SAVE_OPTIONS.get(kind, {}))


def _unit_grey(image: Image.Image) -> np.ndarray:
    """Grey levels as float32, where 1 is the white of the image's bit depth."""
    if image.mode.startswith(("I", "F")):
        return np.asarray(image, dtype=np.float32) / (1 if image.mode == "F" else 65535)
    return np.asarray(image.convert("L"), dtype=np.float32) / 255


def _upright(image: Image.Image) -> Image.Image:
    """A decoded copy."""
    if 0 in image.size:
        raise UserError(f"An image is empty, {image.width} x {image.height} pixels. Check its box.")
    deep_colour = image.mode in ("RGB", "RGBA") and ";16" in str(getattr(image, "tile", "")) and image.format != "BMP"
    upright = ImageOps.exif_transpose(image)
    if deep_colour and np.asarray(upright)[..., :3].max() < 64:  # Pillow keeps only the upper 8 bits of a colour.
        raise UserError("its 16-bit colours use only the lower bits; save it with 8 bits, or scaled to all 16")
    return upright


def _eight_bits(levels: np.ndarray) -> np.ndarray:
    """Scale by the smallest usual white that holds the picture, which the type of its numbers does not tell."""
    low, high = levels.min(), levels.max()
    whites = (1, *_WHITES) if levels.dtype.kind == "f" else _WHITES
    slack = 1.25 if levels.dtype.kind == "f" else 1  # Filters overshoot.
    white = next((white for white in whites if high <= slack * white), np.nan)
    if not low >= (1 - slack) * white:
        raise UserError(f"its levels run from {low} to {high}; scale them to 8 or 16 bits, or to [0, 1]")
    return (levels * (255 / white)).round().clip(0, 255).astype(np.uint8)


def _from_array(source: Any) -> Image.Image:
    """An array is (H, W, C) and a tensor (C, H, W), as their libraries have them. The pixels are copied."""
    array, layout = source, "a NumPy array as (H, W) or (H, W, 3)"
    if hasattr(source, "is_floating_point"):
        array, layout = source.float() if source.is_floating_point() else source, "a tensor as (H, W) or (3, H, W)"
        array = (array.movedim(0, 2) if array.ndim == 3 else array).numpy(force=True)
    if not isinstance(array, np.ndarray):
        raise UserError(f"An image must be a path, a PIL image or an array, not {type(source).__name__}.")
    if array.ndim not in (2, 3) or array.size == 0 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise UserError(f"An image has shape {tuple(source.shape)}; give {layout}.")
    if array.dtype != np.uint8:
        if array.dtype != np.uint16 and (array.dtype.kind != "f" or not 0 <= array.min() <= array.max() <= 1):
            raise UserError(f"An image array is {array.dtype} up to {array.max()}; give uint8, or floats in [0, 1].")
        array = _eight_bits(array)
    return Image.fromarray(np.array(array[..., 0] if array.shape[2:] == (1,) else array))
