"""Public data sets as they unpack. Each one's protocol is in its file under `conf/data/`."""

from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from rvsl.data.manifest import resolve_paths
from rvsl.data.readers.folder import JUNK, market_labels
from rvsl.data.readers.listing import find, list_images, read_list
from rvsl.errors import UserError, some_of


def read_market(root: Path, test_size: int | None) -> pd.DataFrame:
    folders = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
    rows = require_labels(pd.concat(named_images(find(root, name), split) for split, name in folders.items()))
    distractor = rows.vehicle_id.astype(int) == 0  # a wrong answer in the gallery, and never a class
    return rows.assign(vehicle_id=rows.vehicle_id.mask(distractor, ""))[~distractor | (rows.split == "gallery")]


def read_veri(root: Path, test_size: int | None) -> pd.DataFrame:
    tables = []
    for split, name in (("train", "train"), ("query", "query"), ("gallery", "test")):
        folder = find(root, f"image_{name}")
        rows = named_images(folder, split).set_index("name")
        xml = folder.with_name("train_label.xml" if split == "train" else "test_label.xml")
        if xml.exists():  # It lists most of the images, but not all.
            rows.update(_xml_labels(xml, "Remove it: the file names are enough."))
        tables.append(rows)
    return require_labels(pd.concat(tables))


def read_cityflow(root: Path, test_size: int | None) -> pd.DataFrame:
    """The training images alone, since no others have public identities."""
    folder = find(root, "image_train")
    rows = _xml_labels(find(folder.parent, "train_label.xml"), "Download it again.")
    return rows.assign(path=resolve_paths(rows.index.to_series(), folder)).sort_index()


def read_vehicleid(root: Path, test_size: int | None) -> pd.DataFrame:
    lists = {"train": "train_test_split/train_list.txt", "test": f"train_test_split/test_list_{test_size}.txt"}
    rows = pd.concat(
        read_list(find(root, name), ["name", "vehicle_id"]).assign(split=split) for split, name in lists.items()
    )
    return rows.assign(path=resolve_paths(rows.name + ".jpg", find(root, "image")))


def read_vehicle1m(root: Path, test_size: int | None) -> pd.DataFrame:
    tables = []
    for split, name in (("train", "train_list.txt"), ("test", f"test_{test_size}.txt")):
        file = find(root, f"train-test-split/{name}", f"train_test_split/{name}", name)
        tables.append(read_list(file, ["name", "vehicle_id"]).assign(split=split))  # The third cell is not a camera.
    rows = pd.concat(tables)
    return rows.assign(path=resolve_paths(rows.name, find(root, "image")))


def read_vric(root: Path, test_size: int | None) -> pd.DataFrame:
    tables = []
    for split, name in (("train", "train"), ("query", "probe"), ("gallery", "gallery")):
        rows = read_list(find(root, f"vric_{name}.txt"), ["name", "vehicle_id", "camera_id"])
        tables.append(rows.assign(path=resolve_paths(rows.name, find(root, f"{name}_images")), split=split))
    return pd.concat(tables)


def read_veriwild(root: Path, test_size: int | None) -> pd.DataFrame:
    lists = {
        "train": ("train_list_start0.txt", "train_list.txt"),
        "query": (f"test_{test_size}_id_query.txt", f"test_{test_size}_query.txt"),
        "gallery": (f"test_{test_size}_id.txt", f"test_{test_size}.txt"),
    }
    folder = find(root, "train_test_split")
    lines = pd.concat(
        read_list(find(folder, *names), ["line"], "\n").assign(split=split) for split, names in lists.items()
    )
    # Older lists hold "00731/008412" alone; newer ones "00731/008412.jpg label camera".
    cells = lines.line.str.replace("\\", "/").str.split()
    names, cameras = cells.str[0].str.removesuffix(".jpg"), cells.str[2]
    # Some copies split vehicle_info.txt by list. A header is a row that no image asks for.
    if files := sorted(folder.glob("vehicle_info.txt")) or sorted(folder.glob("[!.]*_info.txt")):
        info = pd.concat(read_list(file, ["name", "camera_id"], ";") for file in files)
        known = info.drop_duplicates("name").set_index("name").camera_id
        cameras = names.map(known).where(names.isin(known.index), cameras)
    if cameras.isna().any():
        raise UserError(
            f"{folder / 'vehicle_info.txt'} is missing or lacks the cameras of "
            f"{some_of(names[cameras.isna()].tolist())}. Download it again."
        )
    paths = resolve_paths(names + ".jpg", find(root, "images", "images_all"))
    return lines.assign(path=paths, vehicle_id=names.str.partition("/")[0], camera_id=cameras)


def named_images(folder: Path, split: str) -> pd.DataFrame:
    """A folder of Market-style names, less its junk."""
    rows = list_images(folder)
    rows = rows.join(market_labels(rows.name)).assign(split=split)
    return rows[rows.vehicle_id != JUNK]


def require_labels(rows: pd.DataFrame) -> pd.DataFrame:
    unnamed = rows.path[rows.vehicle_id == ""].tolist()
    if unnamed:
        raise UserError(
            f"These names do not start with <vehicle>_c<camera>: {some_of(unnamed)}. Rename or remove them."
        )
    return rows.reset_index(drop=True)


def _xml_labels(file: Path, remedy: str) -> pd.DataFrame:
    try:  # The parser refuses the file's declared gb2312, so it gets text.
        items = ElementTree.fromstring(file.read_text(encoding="gb18030")).iter("Item")
        labels = {
            item.attrib["imageName"]: (item.attrib["vehicleID"], str(int(item.attrib["cameraID"].lstrip("c"))))
            for item in items
        }
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise UserError(f"{file} is not a label file ({error}). {remedy}") from error
    return pd.DataFrame.from_dict(labels, orient="index", columns=["vehicle_id", "camera_id"])
