"""From the `data` settings to a split table."""

import pandas as pd

from rvsl.data.demo.dataset import demo_manifest
from rvsl.data.manifest import read_manifest
from rvsl.data.splits import draw_test
from rvsl.data.table import fill_domains
from rvsl.errors import UserError
from rvsl.settings import Data


def read_table(data: Data) -> pd.DataFrame:
    """Read a data set, and give every row a domain and a split."""
    if data.name == "demo":
        if data.root:
            raise UserError("data.root is set, but data=demo draws its own images. Add data=manifest to use yours.")
        table = read_manifest(demo_manifest())
    elif data.root is None:
        raise UserError(f"data={data.name} needs data.root=PATH.")
    else:
        table = read_manifest(data.root)
    return draw_test(fill_domains(table, data.domain), data)
