"""FVRID, in the layout that its authors' scripts and `assemble_fvrid` make."""

from pathlib import Path

import pandas as pd

from rvsl.data.readers.listing import find
from rvsl.data.readers.public import named_images, require_labels

SPLITS = ("train", "query", "gallery")
_REAL_FOLDERS = {"real_hazy": "FVRID_real/{}_foggy", "real_clear": "FVRID_clear/{}_clear"}


def read_fvrid(root: Path, test_size: int | None) -> pd.DataFrame:
    synthetic = find(root, "FVRID_syn")
    tables = []
    for split in SPLITS:
        rows = named_images(find(synthetic, f"{split}_clear"), split).assign(domain="synthetic")
        twins, depths = synthetic / f"{split}_foggy", synthetic / "Depth" / f"{split}_clear"
        if twins.is_dir() and any(twins.iterdir()):
            rows["hazy_path"] = [str(twins / name) for name in rows.name]
        elif depths.is_dir():
            depths = depths / depths.name if (depths / depths.name).is_dir() else depths
            rows["depth_path"] = [str(depths / name[:19] / "predict_depth_gray.png") for name in rows.name]
        tables.append(rows)
        for domain, pattern in _REAL_FOLDERS.items():
            folder = synthetic.parent / pattern.format(split)
            if folder.is_dir() and any(folder.iterdir()):
                tables.append(named_images(folder, split).assign(domain=domain))
    return require_labels(pd.concat(tables))
