"""Toy vehicles: a few convex solids and a paint job. Metres; x points forward, y left and z up."""

from dataclasses import dataclass

import numpy as np

# Few colours, so that many vehicles share one and only shape and markings tell them apart.
PAINTS = np.array(
    [
        [0.90, 0.90, 0.88], [0.62, 0.64, 0.66], [0.16, 0.16, 0.18], [0.72, 0.12, 0.12], [0.12, 0.25, 0.62],
        [0.12, 0.45, 0.25], [0.90, 0.72, 0.12], [0.85, 0.42, 0.10], [0.30, 0.62, 0.72], [0.42, 0.18, 0.42],
    ]
)  # fmt: skip
GLASS, RUBBER, HEADLAMP, TAIL_LAMP = (0.08, 0.11, 0.15), (0.05, 0.05, 0.05), (1.0, 0.97, 0.8), (0.9, 0.05, 0.05)
BODY, CABIN, CARGO = 0, 1, 2  # the solids after these are the axles
VIEWS = ("front", "back", "roof", "side")

# The cabin's rear and front ends as shares of the half length, its height, and the cargo's height.
_BUILDS = [
    (-0.7, 0.45, 0.55, 0.0),
    (-0.98, 0.45, 0.65, 0.0),
    (-1.0, 0.8, 1.1, 0.0),
    (-0.1, 0.6, 0.65, 0.15),
    (0.45, 1.0, 0.9, 1.5),
]


@dataclass(frozen=True)
class Vehicle:
    solids: list[np.ndarray]  # each (planes, 4): the points with normal . point <= offset
    half_size: np.ndarray
    waist: float
    roof: float
    colours: np.ndarray  # body, roof, cargo, stripe, badge
    stripe: tuple[float, float]  # its height and half width; 0 for none
    top_stripes: float  # their distance from the centre line; negative for none
    badge: np.ndarray  # position along the length, radius
    lamp_width: float

    def paint(self, solid: np.ndarray, points: np.ndarray, view: np.ndarray) -> np.ndarray:
        """The colour (N, 3) of surface points (N, 3), given the solid and the face that each lies on."""
        x, y, z = points[:, 0], np.abs(points[:, 1]), points[:, 2]
        front, back, top, side = (view == index for index in range(len(VIEWS)))
        body, roof, cargo, stripe, badge = self.colours
        lamps = (solid == BODY) & (y > self.half_size[1] - self.lamp_width) & (np.abs(z - self.waist + 0.2) < 0.1)
        across = np.where(side, x - self.badge[0], np.where(top, np.inf, y))
        windows = (solid == CABIN) & ~top & (z > self.waist + 0.08) & (z < self.roof - 0.1)
        layers = [
            (solid > CARGO, RUBBER),
            (lamps & front, HEADLAMP),
            (lamps & back, TAIL_LAMP),
            (windows & ~(side & (np.abs(x - 0.1) < 0.08)), GLASS),
            (np.hypot(across, z - 0.65) < self.badge[1], badge),
            (top & (np.hypot(x - self.badge[0], y) < 1.5 * self.badge[1]), badge),
            (~top & (np.abs(z - self.stripe[0]) < self.stripe[1]), stripe),
            (~side & (np.abs(y - self.top_stripes) < 0.12), stripe),
            (solid == CARGO, cargo),
            (solid == CABIN, roof),
        ]
        return np.select([where[:, None] for where, _ in layers], [np.array(colour) for _, colour in layers], body)


def draw_vehicle(rng: np.random.Generator) -> Vehicle:
    rear, nose, cabin_height, cargo_height = _BUILDS[rng.choice(len(_BUILDS), p=[0.3, 0.25, 0.15, 0.15, 0.15])]
    length, width, waist = rng.uniform(1.8, 2.4), rng.uniform(0.8, 1.0), rng.uniform(0.85, 1.1)
    roof = waist + cabin_height * rng.uniform(0.85, 1.15)
    wheel = rng.uniform(0.3, 0.42)
    solids = [
        _box(-length, length, width, 0.3, waist),
        _box(rear * length, nose * length, width - 0.03, waist, roof, lean=rng.uniform(0.15, 0.5) / cabin_height),
        _box(-length, (rear - 0.03) * length, width, waist, waist + cargo_height - 0.01),
        *(_axle(sign * 0.62 * length, wheel, width + 0.04) for sign in (-1, 1)),
    ]
    colours = PAINTS[rng.integers(len(PAINTS), size=5)]
    if rng.random() < 0.7:
        colours[1] = colours[0]
    return Vehicle(
        solids=solids,
        half_size=np.array([length, width, max(roof, waist + cargo_height) / 2]),
        waist=waist,
        roof=roof,
        colours=(colours + rng.normal(0, 0.03, 3)).clip(0, 1),
        stripe=(rng.uniform(0.45, 0.8), rng.choice([0, 0.06, 0.12])),
        top_stripes=rng.choice([-1, -1, 0, 0.35]),
        badge=np.array([rng.uniform(-0.6, 0.6), rng.choice([0, 0.2, 0.3])]),
        lamp_width=rng.uniform(0.25, 0.6),
    )


def _box(rear: float, nose: float, half_width: float, bottom: float, top: float, lean: float = 0) -> np.ndarray:
    """A box whose ends lean inwards by `lean` metres per metre of height."""
    return np.array(
        [
            [1, 0, lean, nose + lean * bottom],
            [-1, 0, lean / 2, -rear + lean / 2 * bottom],
            [0, 1, 0, half_width],
            [0, -1, 0, half_width],
            [0, 0, 1, top],
            [0, 0, -1, -bottom],
        ]
    )


def _axle(x: float, radius: float, half_width: float) -> np.ndarray:
    """Both wheels as one eight-sided roller."""
    angles = np.arange(8) * np.pi / 4
    cos, sin = np.cos(angles), np.sin(angles)
    tread = np.stack([cos, 0 * cos, sin, radius + cos * x + sin * radius], axis=1)
    return np.vstack([tread, [0, 1, 0, half_width], [0, -1, 0, half_width]])
