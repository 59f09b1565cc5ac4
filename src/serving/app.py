"""The routes: a thin layer over `Gallery` and `Answers`."""

import asyncio
import io
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from fastapi import FastAPI, Form, HTTPException, Query, Request, Response, UploadFile
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from PIL import Image
from pydantic import ValidationError
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from rvsl.data.images import cropped, load_pixels, load_rgb, open_image
from rvsl.data.spreadsheet import to_csv
from rvsl.errors import UserError
from rvsl.files import encodable
from rvsl.gallery.gallery import COLUMNS
from rvsl.gallery.sightings import Sightings
from rvsl.gallery.store import id_of
from rvsl.serving.answers import Answers
from rvsl.serving.guard import MAX_BYTES, Guard
from rvsl.serving.schemas import Answer, Box, Filter, Match, Options, Sighting, Status
from rvsl.serving.watcher import Watcher
from rvsl.settings import Serve

MAX_IMAGES = 32  # in one request
_SHOWN_SIDE, _SHOWN_FRAMES = 1024, 24
_FILTERS = {"cameras", "after", "before"}


def make_app(watcher: Watcher, answers: Answers, settings: Serve, token: str | None) -> FastAPI:
    gallery = watcher.gallery
    # One search at a time has every core, and memory does not grow with the clients.
    worker = ThreadPoolExecutor(1)
    # The usual pages for the description would load scripts from the internet.
    app = FastAPI(title="rvsl", version=version("rvsl"), docs_url=None, redoc_url=None)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BYTES)
    app.add_middleware(Guard, token=token)
    app.add_exception_handler(UserError, lambda _, error: JSONResponse({"detail": encodable(str(error))}, 400))
    for kind in (RequestValidationError, ValidationError):
        app.add_exception_handler(kind, _invalid)

    async def when_ready(work: Callable[[], Any]) -> Any:
        while not watcher.ready.is_set():
            await asyncio.sleep(0.05)
        return await asyncio.wrap_future(worker.submit(work))

    def find(sighting: str) -> tuple[Sightings, int]:
        sightings = gallery.catalogue.sightings
        if (row := sightings.rows_of([sighting])[0]) < 0:
            raise HTTPException(404, "That sighting is not in the gallery. Its file may have been deleted.")
        return sightings, row

    def file_of(sighting: str) -> Path:
        if gallery.catalogue.sightings.rows_of([sighting])[0] < 0 and (photo := answers.photos().get(sighting)):
            return photo
        sightings, row = find(sighting)
        if not (file := Path(sightings.rows.path[row])).is_file():
            raise HTTPException(404, "That sighting's file has been deleted.")
        return file

    def respond(queries: Iterable[Any], options: Options, names: list[str], asked: Callable[[], str]) -> Response:
        """`names` replace the positions of uploads. `asked` gives the id under which the query's answers are kept."""
        given = options.top or settings.top, options.false_alarm_rate or settings.false_alarm_rate
        matches = gallery.judge(queries, *given, **options.model_dump(include={*_FILTERS, "one_vehicle"}))
        if names:
            matches["query"] = [names[int(place)] for place in matches["query"]]
        if options.format == "csv":
            return _download(matches.filter(COLUMNS), "matches.csv")
        if options.format == "rows":
            return JSONResponse(_records(matches.filter(COLUMNS)))
        sightings, query = gallery.catalogue.sightings, asked()
        return JSONResponse(_records(matches.assign(answers=answers.about(sightings, query, matches.id))))

    @app.post("/search", response_model=list[Match])
    async def search(request: Request, images: list[UploadFile], options: Annotated[Options, Query()]) -> Response:
        """The rows of matches.csv. Options may also be fields of the form. It waits for the first indexing."""
        if len(images) > MAX_IMAGES:
            raise HTTPException(413, f"There are {len(images)} images. Send at most {MAX_IMAGES} at once.")
        form = await request.form()
        fields = {name: form.getlist(name) if name == "cameras" else form[name] for name in form if name != "images"}
        options = Options.model_validate(options.model_dump() | fields)
        pixels = (load_pixels(_opened(own, options.box), gallery.embedder.header.image_size) for own in images)
        names = [own.filename or str(place) for place, own in enumerate(images)]
        return await when_ready(
            lambda: respond(pixels, options, names, lambda: id_of(answers.photo_file(_kept(images[0], options.box))))
        )

    @app.get("/sightings/{sighting}/matches", response_model=list[Match])
    async def search_with_a_sighting(sighting: str, options: Annotated[Options, Query()]) -> Response:
        """The same for one of the gallery's own images, whose pass is left out."""
        if options.box:
            raise UserError("box is for an uploaded image. Leave it out.")
        return await when_ready(lambda: respond([file_of(sighting)], options, [], lambda: sighting))

    @app.get("/sightings", response_model=list[Sighting])
    def latest_sightings(options: Annotated[Filter, Query()]) -> Response:
        """One image of each of the latest passes."""
        sightings = gallery.catalogue.sightings
        rows, allowed = sightings.middles[sightings.latest], sightings.chosen(**options.model_dump(include=_FILTERS))
        return _described(sightings, (rows if allowed is None else rows[allowed[rows]])[: options.top or settings.top])

    @app.get("/sightings/{sighting}/frames", response_model=list[Sighting])
    def frames(sighting: str) -> Response:
        """The images of a sighting's pass, itself among them, in order of time."""
        sightings, row = find(sighting)
        rows = np.flatnonzero(sightings.passes == sightings.passes[row])
        rows = np.union1d(rows[:: 1 + (len(rows) - 1) // _SHOWN_FRAMES], [row])
        return _described(sightings, rows[sightings.seconds[rows].argsort(kind="stable")])

    @app.get("/images/{sighting}", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
    def image(sighting: str) -> Response:
        """A sighting's picture, without the file's metadata."""
        picture, stream = load_rgb(file_of(sighting)), io.BytesIO()
        picture.thumbnail((_SHOWN_SIDE, _SHOWN_SIDE))
        picture.save(stream, "JPEG", quality=92, comment="")
        return Response(stream.getvalue(), media_type="image/jpeg")

    @app.get("/answers", response_model=list[Answer])
    def all_answers() -> Response:
        """Answers about the same `vehicle` are `disputed` if they contradict each other."""
        return JSONResponse(_records(answers.standing(gallery.catalogue.sightings)[list(Answer.model_fields)]))

    @app.post("/answers", status_code=201)
    async def answer(
        same: Annotated[bool, Form()],
        second: Annotated[str, Form()],
        first: Annotated[str | None, Form()] = None,
        image: UploadFile | None = None,
        box: Annotated[Box | None, Form()] = None,
    ) -> int:
        """Say whether the sighting `second` shows the vehicle of `first`, or of an `image`, which is then kept."""
        if (first is None) == (image is None) or first == second:
            raise UserError("Give either another sighting as first, or an image.")
        find(second)
        return await when_ready(
            lambda: answers.add(_kept(image, box) if image else file_of(first or ""), file_of(second), same)
        )

    @app.delete("/answers/{number}", status_code=204)
    def withdraw(number: Annotated[int, InPath(ge=0, lt=2**63)]) -> None:
        if not answers.remove(number):
            raise HTTPException(404, "That answer has been withdrawn already.")

    @app.get("/manifest.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
    async def manifest() -> Response:
        """Every sighting, labelled as far as the answers go, for `train data=manifest`."""
        return await when_ready(lambda: _download(answers.manifest(gallery.catalogue.sightings), "labels.csv"))

    @app.get("/status")
    def status() -> Status:
        sightings = gallery.catalogue.sightings
        return Status(
            model=gallery.embedder.header.title,
            ready=watcher.ready.is_set(),
            images=len(sightings),
            embedded=gallery.embedded,
            waiting=gallery.waiting,
            newest=sightings.rows.number.to_numpy().max(initial=0),
            cameras=[encodable(name) for name in sightings.cameras],
            example_time=sightings.example_time,
            no_verdict=gallery.why_no_verdict(settings.false_alarm_rate),
            skipped=[encodable(message) for message in gallery.skipped[:20]],
            error=encodable(watcher.error),
        )

    app.mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True))
    return app


def _opened(upload: UploadFile, box: tuple[float, ...] | None) -> Image.Image:
    upload.file.seek(0)
    with open_image(upload.filename or "The upload", upload.file) as image:
        whole = load_rgb(image)
    return cropped(whole, box) if box else whole


def _kept(upload: UploadFile, box: tuple[float, ...] | None) -> Image.Image:
    """All that an answer keeps of an upload: the vehicle's pixels."""
    image = _opened(upload, box)
    image.thumbnail((_SHOWN_SIDE, _SHOWN_SIDE))
    return Image.fromarray(np.asarray(image))


def _described(sightings: Sightings, rows: np.ndarray) -> Response:
    return JSONResponse(_records(sightings.rows.iloc[rows][["id", "path", *sightings.known]]))


def _records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    def plain(cell: Any) -> Any:
        return encodable(cell) if isinstance(cell, str) else None if cell is pd.NA or cell != cell else cell

    return [{name: plain(cell) for name, cell in row.items()} for row in rows.to_dict("records")]


def _download(rows: pd.DataFrame, name: str) -> Response:
    to_csv(rows, stream := io.BytesIO())
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(stream.getvalue(), media_type="text/csv", headers=headers)


def _invalid(_: Request, error: Any) -> Response:
    problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
    return JSONResponse({"detail": "; ".join(problems)}, 422)
