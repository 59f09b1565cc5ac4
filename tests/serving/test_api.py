import io
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import torch
from fastapi.testclient import TestClient
from PIL import Image

import rvsl
from rvsl.config import compose
from rvsl.data.manifest import read_manifest
from rvsl.gallery.store import id_of
from rvsl.inference.quick import embedder_for
from rvsl.serving.answers import Answers
from rvsl.serving.app import make_app
from rvsl.serving.watcher import Watcher
from rvsl.settings import Serve
from tests.helpers import built, command, failure, metrics, trained


@pytest.fixture(scope="module")
def embed(run):
    return embedder_for(compose("serve", Serve, "gallery=x", f"checkpoint={run}/checkpoints/best.ckpt"))


@pytest.fixture
def site(embed, tracks, tmp_path):
    """Makes a client. Its gallery changes only when told to."""

    def make(source=tracks, token=None):
        watcher = Watcher(rvsl.Gallery(source, embed))
        watcher.ready.set()
        app = make_app(watcher, Answers(tmp_path / "answers"), compose("serve", Serve, "gallery=x"), token)
        client = TestClient(app, "http://127.0.0.1:8000")
        client.gallery = watcher.gallery
        return client

    return make


def upload(name, image, kind="PNG", **options):
    image.save(stream := io.BytesIO(), kind, **options)
    return "images", (name, stream.getvalue())


def answer(client, folder, first, second, same):
    fields = {"first": id_of(folder / f"{first}.png"), "second": id_of(folder / f"{second}.png"), "same": same}
    return client.post("/answers", data=fields).raise_for_status().json()


def labels(client, folder):
    (folder / "labels.csv").write_bytes(client.get("/manifest.csv").content)
    rows = read_manifest(folder / "labels.csv").query("vehicle_id != ''")
    return sorted(sorted(set(own.camera_id + own.track_id)) for _, own in rows.groupby("vehicle_id"))


@pytest.mark.parametrize("as_form", [False, True])
def test_it_returns_the_rows_that_search_writes(site, run, tracks, cars, tmp_path, as_form):
    query = shutil.copy(cars.path[40], tmp_path / "=q.jpg")
    given = f"checkpoint={run}/checkpoints/best.ckpt", f"gallery={tracks}", f"query={query}", f"output_dir={tmp_path}"
    options = {"top": 7, "false_alarm_rate": 0.2, "after": "2026-01-31T08:04+01:00", "box": "[2,3,80,90]"}
    assert command("search", *given, *(f"{key}={value}" for key, value in options.items())) == (0, "")
    written = pd.read_csv(tmp_path / "matches.csv", dtype={"track_id": str})
    request = {"files": [("images", ("=q.jpg", query.read_bytes()))], "data" if as_form else "params": options}
    client = site()
    rows = pd.DataFrame(client.post("/search", **request).json())
    pd.testing.assert_frame_equal(rows, written.assign(query="=q.jpg", camera_id=written.camera_id.str.lstrip("'")))
    options["format"] = "csv"
    assert client.post("/search", **request).text == (tmp_path / "matches.csv").read_text().replace(
        str(query), "'=q.jpg"
    )
    assert "images" in str(client.get("/openapi.json").json()["components"]["schemas"])


def test_bad_requests_get_their_reason(site, tmp_path):
    client, good = site(), upload("a.png", Image.new("RGB", (9, 9)))
    for request, status, reason in [
        ({"files": [("images", ("notes.jpg", b"text"))]}, 400, "notes.jpg is not a JPEG"),
        ({"files": [("images", ("cut.png", good[1][1][:45]))]}, 400, "cut.png cannot be decoded"),
        ({"files": [upload("huge.png", Image.new("1", (9000, 9000)))]}, 400, "more than 64,000,000 pixels"),
        ({"files": [good] * 33}, 413, "at most 32"),
        ({"content": b"", "headers": {"content-length": str(2**27)}}, 413, "larger than 64 MB"),
        ({}, 422, "images: Field required"),
        ({"files": [good], "data": {"tpo": 3}}, 422, "tpo"),
        ({"files": [good], "params": {"top": 0}}, 422, "top"),
        ({"files": [good], "params": {"box": "1,2,nan,4"}}, 422, "box"),
        ({"files": [good], "params": {"cameras": "east"}}, 400, "no camera 'east'"),
    ]:
        reply = client.post("/search", **request)
        assert (reply.status_code, reason in reply.json()["detail"]) == (status, True), reply.text
    assert not list((tmp_path / "answers").rglob("*.jpg"))


def test_images_come_by_id_alone(site, tracks):
    client, file = site(), tracks.parent / "north_0_0.png"
    assert Image.open(io.BytesIO(client.get(f"/images/{id_of(file)}").content)).size == Image.open(file).size
    for path in (f"/images/{file}", f"/images/{id_of(tracks)}", "/images/..%2F..%2Fall.csv", "/%2E%2E/app.py", "/docs"):
        assert client.get(path).status_code == 404


def test_other_sites_are_refused(site):
    client = site()
    for headers in [
        {"host": "rebound.example:8000"},
        {"host": "127.0.0.1.example"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:9000"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "image"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "document"},
    ]:
        assert {client.request(method, "/answers", headers=headers).status_code for method in ("GET", "POST")} == {403}
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    for headers in (link, {"host": "localhost:9"}, {"host": "[::1]:8000"}, {"origin": "http://127.0.0.1:8000"}):
        assert client.get("/", headers=headers).headers["cross-origin-resource-policy"] == "same-origin"
        assert client.get("/", headers=headers).status_code == 200


def test_a_token_guards_every_route_and_leaves_the_address(site):
    client = site(token="secret")
    for path in ("/", "/main.js", "/status", "/openapi.json", "/manifest.csv", "/?token=é"):
        assert client.get(path).status_code == 401
    assert client.get("/status", headers={"authorization": "Bearer secret", "host": "lab:8000"}).status_code == 200
    assert client.get("/?sighting=5&token=secret").url == "http://127.0.0.1:8000/?sighting=5"
    assert client.get("/status").status_code == 200


def test_a_taken_port_is_named(tracks):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another host or port" in failure("serve", f"gallery={tracks}", f"port={taken.getsockname()[1]}")


def test_contradictions_are_shown_and_give_no_labels(site, tracks, tmp_path):
    client, folder = site(), tracks.parent
    answer(client, folder, "north_1_0", "=south_1_2", True)
    answer(client, folder, "north_2_0", "=south_2_0", True)
    wrong = answer(client, folder, "=south_2_1", "north_3_1", True)
    answer(client, folder, "north_1_0", "north_2_0", False)
    assert labels(client, tmp_path) == [["=south1", "north1"], ["=south2", "north2", "north3"]]
    answer(client, folder, "north_3_0", "north_2_2", False)
    assert [own["disputed"] for own in site().get("/answers").json()] == [False, True, True, False, True]
    assert labels(client, tmp_path) == [["=south1", "north1"]]
    assert [client.delete(f"/answers/{wrong}").status_code for _ in range(2)] == [204, 404]
    assert labels(client, tmp_path) == [["=south1", "north1"], ["=south2", "north2"]]
    found = client.get(f"/sightings/{id_of(folder / '=south_1_0.png')}/matches?format=page&top=99").json()
    assert [(own["track_id"], own["answers"]) for own in found if own["answers"]] == [
        ("1", [{"number": 1, "same": True}])
    ]


def test_an_answer_waits_for_its_file_and_is_not_given_to_another_picture(site, tracks, tmp_path):
    folder = shutil.copytree(tracks.parent, tmp_path / "crops")
    answer(site(folder), folder, "north_1_0", "north_2_0", True)
    shutil.copy(cars := tracks.parent / "north_1_0.png", tmp_path / "away.png")
    Image.open(cars).resize((30, 30)).save(folder / "north_1_0.png")
    assert site(folder).get("/answers").json() == []
    shutil.copy(tmp_path / "away.png", folder / "north_1_0.png")
    assert len(site(folder).get("/answers").json()) == 1


def test_train_learns_from_the_answers_and_a_labelled_upload(site, tracks, cars, tmp_path):
    client, folder = site(), tracks.parent
    answer(client, folder, "north_1_0", "=south_9_0", True)
    (exif := Image.Exif())[0x010F] = "a phone"
    photo = "image", upload("a.jpg", Image.open(cars.path[200]), "JPEG", exif=exif)[1]
    fields = {"second": id_of(folder / "north_4_0.png"), "same": True, "box": "0,0,60,50"}
    number = client.post("/answers", data=fields, files=[photo]).json()
    (kept,) = (tmp_path / "answers").rglob("*.jpg")
    assert (Image.open(kept).size, b"a phone" in kept.read_bytes()) == ((60, 50), False)
    assert labels(client, tmp_path) == [["", "north4"], ["=south9", "north1"]]

    given = "data=manifest", f"data.root={tmp_path}/labels.csv", "trunk.name=test_vit", "trunk.weights=random"
    run = trained(tmp_path / "run", *given, "image_size=32", "steps=3")
    assert metrics(run)["method"] == "RVSL+, reviewed pairs"
    groups = torch.load(run / "checkpoints/last.ckpt", weights_only=True)["PlusDataModule"]["labels"].numpy()
    rows = built(*given)[1].rows
    assert len(rows) == 73
    for names in ("north_1_|south_9_", "north_4_|photos"):
        own = rows.path.str.contains(names).to_numpy()
        assert ((groups == groups[own][0]) == own).all()
    client.delete(f"/answers/{number}")
    assert not kept.exists()


def test_searches_go_on_while_files_come_and_go(site, tracks, tmp_path):
    folder = shutil.copytree(tracks.parent, tmp_path / "crops")
    client, query = site(folder / "all.csv"), upload("a.png", Image.open(folder / "north_0_0.png"))
    with ThreadPoolExecutor(8) as pool:
        replies = [pool.submit(client.post, "/search", files=[query]) for _ in range(40)]
        for vehicle in range(1, 9):
            (folder / f"north_{vehicle}_0.png").rename(folder / f"north_{vehicle - 1}_1.png")
            client.gallery.refresh()
    assert {(len(rows := reply.result().json()), rows[0]["track_id"]) for reply in replies} == {(10, "0")}
    assert client.get("/status").json()["images"] == 64
