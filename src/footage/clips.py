"""Finding the videos and the folders of frames in a source."""

import logging
import os
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from rvsl.data.readers.listing import is_image, name_key, walk
from rvsl.errors import UserError, some_of

log = logging.getLogger(__name__)

VIDEOS = ".mp4 .m4v .mov .mkv .webm .avi .wmv .asf .flv .mpg .mpeg .ts .mts .m2ts .3gp .ogv .mxf .dav .h264 .h265 .264 .265 .hevc .mjpeg .mjpg"  # noqa: E501


class Clip(NamedTuple):
    name: str  # its path within the source, without an extension
    camera: str
    path: Path
    images: list[str]  # a folder's frames, in order; none for a video


def find_clips(source: Path, boxes: Path | None = None) -> list[Clip]:
    """A sub-folder names the camera, or else a video's stem does. Images beside a video are not frames."""
    if source.is_file():
        if source.suffix.lower() not in VIDEOS.split():
            raise UserError(f"{source} is not a video ({VIDEOS}). Give one, or a folder of videos or of frames.")
        return [Clip(source.stem, source.stem, source, [])]
    if not source.is_dir():
        raise UserError(f"{source} does not exist. Give a video, or a folder of videos or of frames.")
    entries, unreadable = walk(source)
    if unreadable:
        raise UserError(f"Cannot read {some_of(unreadable, 3)}. Allow it, or move it out of the source.")
    clips, frames, others = [], defaultdict(list), Counter[str]()
    for entry, name in entries:
        stem, suffix = os.path.splitext(name)  # noqa: PTH122
        if suffix.lower() in VIDEOS.split():
            clips.append(Clip(stem, stem.partition("/")[0], Path(entry), []))
        elif is_image(entry):
            frames[name.rpartition("/")[0]].append(entry.path)
        elif not (boxes and Path(entry).is_relative_to(boxes)):
            others[suffix.lower() or "without an extension"] += 1
    for folder in frames.keys() - {clip.name.rpartition("/")[0] for clip in clips}:
        name = folder or source.name
        clips.append(Clip(name, name.partition("/")[0], source / folder, sorted(frames[folder], key=name_key)))
    if others:
        log.info(f"Not footage in {source}: {some_of([f'{count:,} {kind}' for kind, count in others.most_common()])}")
    if not clips:
        raise UserError(f"{source} holds no videos ({VIDEOS}) and no images. Check the path.")
    if twice := [name for name, count in Counter(clip.name.casefold() for clip in clips).items() if count > 1]:
        raise UserError(f"{source} holds two clips called {twice[0]}. Rename or remove one.")
    return sorted(clips, key=lambda clip: name_key(clip.name))
