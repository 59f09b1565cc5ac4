"""Finding vehicles with a detector from the Hugging Face Hub, only as often as the scene calls for."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers
from PIL import Image
from scipy.ndimage import maximum_filter, minimum_filter
from torchvision.ops import nms

from rvsl.errors import UserError, some_of
from rvsl.footage.box_files import CORNERS
from rvsl.footage.boxes import is_vehicle
from rvsl.footage.frames import Frame
from rvsl.hardware import TYPES, pick_device, pick_precision
from rvsl.nets.folding import fold_batch_norms
from rvsl.settings import Extract

_SURE, _SAME_OBJECT, _SMALLEST = 0.4, 0.6, 12  # a score, an overlap, and pixels
_NO_VEHICLES = ("person", "bicycle")
_GLANCE, _CHANGED_LEVELS, _CHANGED_PIXELS = 160, 6, 8


class Detector:
    def __init__(self, settings: Extract) -> None:
        self.size, self.device = settings.detector_size, pick_device(settings.trainer.device)
        self.dtype = TYPES[pick_precision(settings.trainer.precision, self.device)]
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self.processor: Any = transformers.AutoImageProcessor.from_pretrained(
                settings.detector, trust_remote_code=False
            )
            model = transformers.AutoModelForObjectDetection.from_pretrained(
                settings.detector, trust_remote_code=False, dtype=torch.float32
            )
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot load detector={settings.detector}: {str(error).splitlines()[0]} Name an object detector on "
                "huggingface.co or its folder, or give boxes as detections=."
            ) from error
        fold_batch_norms(model.eval(), self.dtype)
        self.model = model.to(self.device, memory_format=torch.channels_last)
        names = [model.config.id2label[label] for label in range(len(model.config.id2label))]
        self.vehicles = torch.tensor([is_vehicle(name, settings.classes) for name in names])
        if not self.vehicles.any():
            raise UserError(f"No class of the detector is wanted. Set classes to some of {some_of(names, 20)}.")
        # From above or in fog a car is often called something else, so other things are followed too.
        self.followed = self.vehicles | torch.tensor([name.lower() not in _NO_VEHICLES for name in names])

    @torch.inference_mode()
    def __call__(self, image: Image.Image) -> list[list[float]]:
        """Each object's corners, and its score as a vehicle, which is 0 if it is called something else."""
        options = {}
        if self.processor.size.get("shortest_edge"):  # Other detectors take one size only.
            side = min(self.size, *image.size)
            options["size"] = {"shortest_edge": side, "longest_edge": 3 * side}
        inputs = self.processor(images=image, return_tensors="pt", **options).to(self.device)
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            outputs = self.model(**inputs)
        outputs.logits, outputs.pred_boxes = outputs.logits.float().cpu(), outputs.pred_boxes.float().cpu()
        (found,) = self.processor.post_process_object_detection(outputs, _SURE, [image.size[::-1]])
        boxes = found["boxes"].clamp(torch.zeros(4), torch.tensor(image.size * 2))
        kept = self.followed[found["labels"]] & ((boxes[:, 2:] - boxes[:, :2]).amin(dim=1) >= _SMALLEST)
        boxes, scores, vehicles = boxes[kept], found["scores"][kept], self.vehicles[found["labels"][kept]]
        best = nms(boxes, scores + vehicles, _SAME_OBJECT)
        return torch.column_stack([boxes, scores * vehicles])[best].tolist()


def detect(frames: Iterable[Frame], detector: Callable, interval: int, journal: Path) -> pd.DataFrame:
    """The boxes of every `interval`-th frame in which anything has moved. Their `step` counts those frames.

    Each look is noted in the `journal`, from which an interrupted run takes it.
    """
    lines = journal.read_text().split("\n")[:-1] if journal.exists() else []  # The last may be half-written.
    known = dict(map(json.loads, lines))
    rows, last, step = [], None, 0
    with journal.open("a", buffering=1) as stream:
        stream.truncate(sum(len(line) + 1 for line in lines))
        for frame in frames:
            if frame.number % interval:
                continue
            image = frame.image()
            glance = np.asarray(image.reduce(max(1, max(image.size) // _GLANCE)).convert("L"), np.float32)
            if last is None or _has_moved(last, glance):
                if frame.number not in known:
                    known[frame.number] = detector(image)
                    stream.write(json.dumps([frame.number, known[frame.number]]) + "\n")
                rows += [(frame.number, step, *box) for box in known.pop(frame.number)]
                last, step = glance, step + 1
    kinds = {"frame": int, "step": int} | dict.fromkeys([*CORNERS, "score"], float)
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds).assign(track="")


def _has_moved(before: np.ndarray, now: np.ndarray) -> bool:
    """Whether more has changed than the exposure, and than a camera that shakes by a pixel explains."""
    if before.shape != now.shape:
        return True
    before = before * np.median((now + 1) / (before + 1))
    changed = np.zeros(now.shape, bool)
    for own, other in ((before, now), (now, before)):
        changed |= (own > maximum_filter(other, 3) + _CHANGED_LEVELS) | (
            own < minimum_filter(other, 3) - _CHANGED_LEVELS
        )
    return int(changed.sum()) >= _CHANGED_PIXELS
