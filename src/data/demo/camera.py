"""Photographing a toy vehicle by ray casting, in clear weather or in fog."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from rvsl.data.demo.vehicles import VIEWS, Vehicle

SIZE = 96


class Camera(NamedTuple):
    yaw: float  # degrees; 0 faces the vehicle's nose
    pitch: float
    road: tuple[float, float, float]
    white_balance: tuple[float, float, float]


CAMERAS = [
    Camera(25, 24, (0.42, 0.42, 0.43), (1.0, 1.0, 1.0)),
    Camera(-45, 18, (0.30, 0.31, 0.33), (0.94, 0.98, 1.06)),
    Camera(150, 30, (0.52, 0.50, 0.46), (1.06, 1.0, 0.92)),
    Camera(-115, 22, (0.36, 0.38, 0.36), (0.98, 1.03, 0.98)),
]


class Photo(NamedTuple):
    colours: np.ndarray  # (H, W, 3) in [0, 1]
    depth: np.ndarray  # (H, W) in [0, 1]
    mask: np.ndarray  # (H, W): 0 for the road, else 1 + the index in VIEWS
    view: str


def photograph(vehicle: Vehicle, camera: Camera, rng: np.random.Generator) -> Photo:
    yaw, pitch = np.radians([camera.yaw + rng.normal(0, 9), camera.pitch + rng.normal(0, 3)])
    ray = -np.array([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)])
    right = np.array([-np.sin(yaw), np.cos(yaw), 0])
    down = np.cross(ray, right)
    origins = np.array([0, 0, vehicle.half_size[2]])
    for axis, shape in ((down, (SIZE, 1, 1)), (right, (1, SIZE, 1))):
        reach = np.abs(axis) @ vehicle.half_size * rng.uniform(0.98, 1.2)
        origins = origins + (np.linspace(-reach, reach, SIZE) + rng.normal(0, 0.04 * reach)).reshape(shape) * axis
    origins = origins.reshape(-1, 3)

    hits = [_enter(planes, origins, ray) for planes in vehicle.solids]
    distances, normals = (np.stack(values) for values in zip(*hits, strict=True))
    solid, distance = distances.argmin(axis=0), distances.min(axis=0)
    on_vehicle = np.isfinite(distance)
    normal = normals[solid, np.arange(len(solid))]
    distance = np.where(on_vehicle, distance, -origins[:, 2] / ray[2])
    points = origins + distance[:, None] * ray
    view = np.select([normal[:, 2] > 0.9, normal[:, 0] > 0.4, normal[:, 0] < -0.4], [2, 0, 1], 3)

    sun = np.array([*rng.normal(0, 0.5, 2), 0.8])
    lit = vehicle.paint(solid, points, view) * (0.75 + 0.3 * normal @ sun)[:, None]
    colours = np.where(on_vehicle[:, None], lit, _road(points, vehicle, camera, rng))
    colours = colours * camera.white_balance * rng.uniform(0.85, 1.1) + rng.normal(0, 0.01, colours.shape)
    mask = np.where(on_vehicle, view + 1, 0)
    return Photo(
        colours.clip(0, 1).reshape(SIZE, SIZE, 3),
        (0.3 + distance / 30).clip(0, 1).reshape(SIZE, SIZE),
        mask.reshape(SIZE, SIZE).astype(np.uint8),
        VIEWS[0 if np.cos(yaw) > 0.6 else 1 if np.cos(yaw) < -0.6 else 3],
    )


def add_fog(photo: Photo, rng: np.random.Generator) -> np.ndarray:
    """The demo's "real" haze. Unlike training haze it is patchy and tinted, mixes in linear light, and blurs."""
    patches = Image.fromarray(rng.uniform(0.6, 1.4, (3, 3)).astype(np.float32))
    density = rng.uniform(0.8, 3.2) * np.asarray(patches.resize((SIZE, SIZE), Image.Resampling.BICUBIC))
    transmission = np.exp(-density * (0.25 + photo.depth))[..., None]
    glow = np.asarray(to_image(photo.colours).filter(ImageFilter.GaussianBlur(rng.uniform(0.8, 2)))) / 255
    scene = transmission * photo.colours + (1 - transmission) * glow
    airlight = rng.uniform(0.45, 0.8) * (1 + rng.uniform(-0.07, 0.07) * np.array([1, 0.2, -1]))
    foggy = (scene**1.3 * transmission + airlight**1.3 * (1 - transmission)) ** (1 / 1.3)
    return foggy + rng.normal(0, 0.012, foggy.shape)


def to_image(values: np.ndarray) -> Image.Image:
    return Image.fromarray((values.clip(0, 1) * 255).round().astype(np.uint8))


def _enter(planes: np.ndarray, origins: np.ndarray, ray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far parallel rays go before they enter a convex solid (inf if they miss), and the normal there."""
    normals, offsets = planes[:, :3], planes[:, 3:]
    slope = normals @ ray
    crossings = (offsets - normals @ origins.T) / slope[:, None]
    entering = crossings[slope < 0]
    near, far = entering.max(axis=0), crossings[slope > 0].min(axis=0)
    units = normals / np.linalg.norm(normals, axis=1, keepdims=True)
    return np.where(near < far, near, np.inf), units[slope < 0][entering.argmax(axis=0)]


def _road(points: np.ndarray, vehicle: Vehicle, camera: Camera, rng: np.random.Generator) -> np.ndarray:
    x, y = points[:, :1], points[:, 1:2]
    marking = ((y + rng.uniform(1.2, 2.2)) % 3.5 < 0.14) & ((x + rng.uniform(0, 4)) % 4 < 2.2)
    shadow = (np.abs(points[:, :2]) < vehicle.half_size[:2] + 0.2).all(axis=1, keepdims=True)
    return np.where(marking, 0.85, camera.road) * np.where(shadow, 0.45, 1)
