"""The one image loader, for training and inference alike."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Union

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from rvsl.errors import UserError
from rvsl.files import atomic_write

if TYPE_CHECKING:  # Commands that run no network do not wait for torch.
    from torch import Tensor

FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
MAX_PIXELS = 64_000_000
_SAVE_OPTIONS = {"JPEG": {"quality": 95}, "WEBP": {"quality": 95}, "PNG": {"compress_level": 1}}

ImageSource = Union[str, os.PathLike, Image.Image, np.ndarray, "Tensor"]

# Our own, lower limit refuses these images with a clearer message.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def open_image(path: str | os.PathLike) -> Iterator[Image.Image]:
    """Open a file without decoding it. Whatever goes wrong while it is open is reported under its name."""
    too_large = f"{path} has more than {MAX_PIXELS:,} pixels; crop it to the vehicle"
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        raise UserError(too_large) from error
    except FileNotFoundError as error:
        raise UserError(f"{path} does not exist") from error
    except UnidentifiedImageError as error:
        raise UserError(f"{path} is not a JPEG, PNG, WebP, BMP or TIFF image") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise UserError(f"{path} cannot be decoded ({error})") from error


def load_rgb(source: ImageSource) -> Image.Image:
    """An upright 8-bit RGB image. Transparent pixels become white."""
    if isinstance(source, str | os.PathLike):
        with open_image(source) as image:
            return load_rgb(image)
    image = ImageOps.exif_transpose(source) if isinstance(source, Image.Image) else _from_array(source)
    if image.mode.startswith(("I", "F")):
        image = _from_array(_unit_grey(image).clip(0, 1))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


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


def _from_array(source: Any) -> Image.Image:
    if hasattr(source, "is_floating_point"):
        source = (source.float() if source.is_floating_point() else source).numpy(force=True)
    if not isinstance(source, np.ndarray):
        raise UserError(f"An image must be a path, a PIL image or an array, not {type(source).__name__}.")
    array, channels = source, (1, 3, 4)
    if array.ndim == 3 and array.shape[2] not in channels:
        array = array.transpose(1, 2, 0)
    if array.ndim not in (2, 3) or array.size == 0 or (array.ndim == 3 and array.shape[2] not in channels):
        raise UserError(f"An image array has shape {source.shape}; give (H, W), (H, W, 3) or (3, H, W).")
    if array.dtype == np.uint16:
        array = array / 65535
    if array.dtype != np.uint8:
        if array.dtype.kind != "f" or not 0 <= array.min() <= array.max() <= 1:
            raise UserError(f"An image array is {array.dtype} up to {array.max()}; give uint8, or floats in [0, 1].")
        array = (array * 255).round().astype(np.uint8)
    return Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
