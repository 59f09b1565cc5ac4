"""`extract`."""

import hashlib
import logging
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from rvsl import run_folder
from rvsl.data.spreadsheet import write_spreadsheet
from rvsl.data.times import KINDS, parse_time
from rvsl.errors import UserError, some_of, stop_on
from rvsl.footage.boxes import BoxFiles, find_box_files, placed_boxes
from rvsl.footage.clips import Clip, find_clips
from rvsl.footage.frames import Footage, Stills, Video
from rvsl.footage.passes import detected_tracks, given_tracks, save_passes
from rvsl.footage.records import Record, manifest_of, note_file, read_records
from rvsl.settings import Extract

log = logging.getLogger(__name__)

_DECIDING = {"classes", "first_frame", "detector", "detector_size", "looks_per_second", "fps", "crops"}


def run(settings: Extract) -> None:
    output = settings.output_dir
    if settings.source.is_dir():
        run_folder.require_outside(output, settings.source)
    clips = find_clips(settings.source, settings.detections)
    box_files = find_box_files(settings.detections, clips) if settings.detections else {}
    run_folder.require_replaceable(output, "extract", ("manifest.csv", "crops"))
    records = read_records(output)
    planned = {clip.name: _plan(clip, box_files.get(clip.name), records, settings) for clip in clips}
    _check_clocks(clips, [*planned.values(), *(own for name, own in records.items() if name not in planned)], settings)

    opened: dict[str, Footage] = {}
    problems = []
    for clip in (clip for clip in clips if planned[clip.name].crops is None):
        try:
            opened[clip.name] = footage = Stills(clip.images, settings.fps) if clip.images else Video(clip.path)
        except UserError as error:
            problems.append(str(error))
            continue
        if box_files:
            for note in placed_boxes(box_files[clip.name], clip, footage, settings.classes, settings.first_frame)[1]:
                log.warning(note)
    detector = None
    if opened and not box_files:
        from rvsl.footage.detector import Detector  # With boxes given, nothing waits for torch.

        detector = Detector(settings)

    with run_folder.lock(output):
        run_folder.mark(output, "extract")
        due = 0.0
        try:
            for clip in clips:
                if time.monotonic() > due:  # Others may read the manifest meanwhile.
                    _write_manifest(records, output)
                    due = time.monotonic() + 10
                record, older = planned[clip.name], records.get(clip.name)
                if record.crops is None and clip.name not in opened:
                    continue
                if not older or older.key != record.key:
                    note_file(output, clip.name, ".looks").unlink(missing_ok=True)
                record.save(output)
                records[clip.name] = record
                if record.crops is None:
                    _extract(clip, opened.pop(clip.name), box_files.get(clip.name), detector, record, settings)
                else:
                    log.info(f"{clip.name}: done before.")
                problems += [record.problem] * bool(record.problem)
        finally:
            manifest = _write_manifest(records, output)
    passes = manifest.groupby("camera_id").track_id.nunique()
    seen = some_of([f"{count:,} at {camera}" for camera, count in passes.items()], 20) or "none"
    log.info(f"Passes: {seen}. Wrote {len(manifest):,} crops and {output / 'manifest.csv'}")
    stop_on([f"{problem}. Copy it again" for problem in problems], "All that could be read is kept, but the footage")


def _write_manifest(records: dict[str, Record], output: Path) -> pd.DataFrame:
    write_spreadsheet(manifest := manifest_of(list(records.values())), output / "manifest.csv")
    return manifest


def _extract(
    clip: Clip, footage: Footage, files: BoxFiles | None, detector: Callable | None, record: Record, settings: Extract
) -> None:
    folder, journal = settings.output_dir / "crops" / clip.name, note_file(settings.output_dir, clip.name, ".looks")
    if files:
        boxes = given_tracks(placed_boxes(files, clip, footage, settings.classes, settings.first_frame)[0], footage)
    else:
        assert detector is not None
        boxes = detected_tracks(footage, detector, settings.looks_per_second, journal, clip.name)
    for stale in folder.glob("[0-9]*_[0-9]*.jpg"):
        stale.unlink()
    crops = save_passes(boxes, footage, settings.crops, folder, clip.name)
    record.problem, record.duration, record.crops = footage.problem, footage.duration, crops.to_dict("records")
    if not footage.problem and boxes.frame.max() > footage.count:
        record.problem = f"{clip.path} has {footage.count:,} frames, and its boxes are for {boxes.frame.max() + 1:,}"
    record.save(settings.output_dir)
    journal.unlink(missing_ok=True)
    log.info(f"{clip.name}: {crops.track.nunique():,} passes in {footage.count:,} frames.")


def _plan(clip: Clip, given: BoxFiles | None, records: dict[str, Record], settings: Extract) -> Record:
    """The clip's record, which has its crops already if nothing has changed since they were cut."""
    footage = [Path(path).stat() for path in clip.images or [str(clip.path)]]
    boxes = [file.stat() for file in (given.files if given else [])]
    state = [(own.st_size, own.st_mtime_ns) for own in footage + boxes], settings.model_dump_json(include=_DECIDING)
    starts = settings.start if isinstance(settings.start, dict) else {clip.camera: settings.start}
    record = Record(
        name=clip.name,
        camera=clip.camera,
        source=str(clip.path),
        size=sum(own.st_size for own in footage),
        key=hashlib.sha256(str(state).encode()).hexdigest(),
        start=starts.get(clip.name, starts.get(clip.camera)),
        has_own_start=clip.name in starts and clip.name != clip.camera,
    )
    if not (older := records.get(clip.name)):
        return record
    if older.source != record.source and older.size != record.size:
        raise UserError(
            f"{settings.output_dir} holds the crops of {older.source}, and {clip.path} has the same name. Rename it, "
            "or choose another output_dir."
        )
    is_whole = all((settings.output_dir / "crops" / clip.name / crop["file"]).exists() for crop in older.crops or ())
    done = older.model_dump(include={"duration", "problem", "crops"}) if older.key == record.key and is_whole else {}
    return record.model_copy(update=done)


def _check_clocks(clips: list[Clip], records: list[Record], settings: Extract) -> None:
    names = dict.fromkeys(name for clip in clips for name in (clip.camera, clip.name))
    if isinstance(settings.start, dict) and (unknown := [name for name in settings.start if name not in names]):
        raise UserError(f"start names '{unknown[0]}', and the source has {some_of(list(names), 20)}. Correct it.")
    kinds = {}
    for record in records:
        try:
            kinds[parse_time(record.start or "0")[0]] = record.name
        except UserError as error:
            raise UserError(f"start: {error}.") from error
    if len(kinds) > 1:
        mixed = " and ".join(f"{name} starts at {KINDS[kind]}" for kind, name in kinds.items())
        raise UserError(f"{mixed}, so their times cannot be compared. Write every start one way.")
    stills = [clip.name for clip in clips if clip.images]
    if settings.fps and not stills:
        raise UserError("fps has no effect: a video has its own timestamps. Leave it out.")
    if stills and not settings.fps:
        if settings.start is not None:
            raise UserError(f"start needs the rate of the frames in {some_of(stills)}. Set fps.")
        log.warning(f"The frames in {some_of(stills)} get no times. fps= gives them some.")
    following = Counter(record.camera for record in records if not record.has_own_start)
    if chained := [camera for camera, count in following.items() if count > 1]:
        log.warning(
            f"The clips of {some_of(chained)} are taken to follow one another with no gap, in order of name. "
            "If they do not, give each its time, as in start={cam1/a:TIME,cam1/b:TIME}."
        )
