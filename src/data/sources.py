"""From the `data` settings to a split table."""

from pathlib import Path

import pandas as pd

from rvsl.data.demo.dataset import demo_manifest
from rvsl.data.leaks import mark_passes
from rvsl.data.manifest import read_manifest
from rvsl.data.readers.folder import read_folder, with_cameras
from rvsl.data.shared_ids import settle_shared_ids
from rvsl.data.splits import draw_test
from rvsl.data.table import fill_domains, is_reviewed, make_table
from rvsl.errors import UserError
from rvsl.registry import PUBLIC_DATA, find
from rvsl.settings import Data


def read_table(data: Data, reviews_whole: bool = False) -> pd.DataFrame:
    """Read a data set and its further folders, and give every row a domain and a split.

    Reviewed pairs are those that a model proposed, so a test drawn from them would flatter. `reviews_whole` draws none.
    """
    folders = {
        domain: path for domain, path in (("real_clear", data.real_clear), ("real_hazy", data.real_hazy)) if path
    }
    if len({data.root, *folders.values()}) <= len(folders):
        raise UserError("data.root, data.real_clear and data.real_hazy must differ. Give each folder once.")
    tables = [make_table(_read_root(data, tuple(folders.values())))]
    for domain, folder in folders.items():
        inner = tuple(other for other in (data.root, *folders.values()) if other and other.is_relative_to(folder))
        rows = with_cameras(read_folder(folder, data.real_labels, "data.real_labels", inner))
        tables.append(make_table(rows.assign(domain=domain)))
    table = pd.concat(tables, ignore_index=True) if folders else tables[0]
    if data.domain and (table.domain != "").all() and (table.domain != data.domain).any():
        data.refuse("data.domain", "every image has a domain already")
    table = fill_domains(table, data.domain)
    if folders or data.name == "manifest":
        sources = pd.Series(range(len(tables))).repeat(list(map(len, tables))).reset_index(drop=True)
        table = settle_shared_ids(table, sources, data.shared_ids)
    table = mark_passes(table, data.protocol)
    return table if reviews_whole and is_reviewed(table) else draw_test(table, data)


def is_users_own(data: Data) -> bool:
    """A public set is scored as it is published, with whatever repeated pictures it has."""
    return data.name not in PUBLIC_DATA


def _read_root(data: Data, real_folders: tuple[Path, ...]) -> pd.DataFrame:
    if data.name == "demo":
        if data.root:
            raise UserError("data.root is set, but data=demo draws its own images. Add data=folder or data=manifest.")
        return read_manifest(demo_manifest())
    if data.root is None:
        if data.name == "folder" and real_folders:
            return pd.DataFrame()
        raise UserError(f"data={data.name} needs data.root=PATH.")
    if data.name == "manifest":
        return read_manifest(data.root, data.columns.named(), ["domain"] if data.domain else [])
    if data.name == "folder":
        inner = tuple(folder for folder in real_folders if folder.is_relative_to(data.root))
        return read_folder(
            data.root, data.labels, "data.labels", inner, needs_labels=data.domain in (None, "synthetic")
        )
    return find("reader", data.name)(data.root, data.test_size)
