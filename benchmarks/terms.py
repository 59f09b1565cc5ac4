"""What RVSL's terms do in finished runs: where their gradient goes, and where the rendered images land.

python benchmarks/terms.py RUNS
"""

import sys
from pathlib import Path

import pandas as pd
import torch

from rvsl.checkpoint import read_checkpoint
from rvsl.data.datasets import ImageRows
from rvsl.data.table import evaluation_rows
from rvsl.losses.priors import dark_channel_loss
from rvsl.run_files import checkpoint_file, read_run_file
from rvsl.settings import Train
from rvsl.training.preparation import saved_table

BATCHES = 8


def gradients(model, data) -> pd.DataFrame:
    """The norm of each weighted term's gradient in each network, as per cent of their sum there."""
    networks = {"E_C": model.clear_encoder, "E_H": model.descriptor.hazy_encoder}
    networks |= {"D_ReID": model.descriptor.reid_decoder, "D_H": model.hazy_decoder, "D_C": model.clear_decoder}
    norms, steps = [], range(max(0, data.schedule.steps - BATCHES), data.schedule.steps)
    for parts in data.loader(lambda: steps, torch.device("cpu")):
        for name, term in model.train().generator_terms(data.render(parts[0]))[0].items():
            if weight := model.weight_of(name):
                model.zero_grad()
                (weight * term).backward(retain_graph=True)
                own = {key: [w.grad for w in net.parameters() if w.grad is not None] for key, net in networks.items()}
                norms.append({"term": name} | {key: float(torch.nn.utils.get_total_norm(own[key])) for key in own})
    means = pd.DataFrame(norms).groupby("term", sort=False).mean()
    return 100 * means / means.sum()


@torch.no_grad()
def appearances(model, data, rows: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Per cent of the full scale, in validation images and in what is made of them."""

    def load(domain: str, hazed: bool) -> torch.Tensor:
        own = rows[domain].head(256).assign(hazed=hazed)
        return ImageRows(own, data.image_size, data.haze)[range(len(own))].as_seen()

    clear, hazy = load("real_clear", False), load("real_hazy", False)
    kinds = {
        "real clear": clear,
        "in training haze": load("real_clear", True),
        "in rendered haze": model.panel(("real_clear", "clear"), clear)["rendered"],
        "real hazy": hazy,
        "dehazed": model.panel(("real_hazy", "hazy"), hazy)["rendered"],
    }
    measures = {
        "dark channel": dark_channel_loss,
        "contrast": lambda images: images.mean(dim=1).std(dim=(1, 2)).mean(),
        "spread of tints": lambda images: (images[:, 0] - images[:, 2]).mean(dim=(1, 2)).std(),
    }
    return pd.DataFrame({name: {kind: 100 * float(of(kinds[kind])) for kind in kinds} for name, of in measures.items()})


if __name__ == "__main__":
    results: dict[str, list] = {}
    for file in sorted(Path(sys.argv[1]).rglob("metrics.json")):
        config = read_run_file(file.with_name("config.yaml"))
        if config.get("method", {}).get("name") != "RVSL":
            continue
        settings = Train.model_validate(config | {"resume": file.parent})
        table = saved_table(settings, file.with_name("manifest.csv"))
        model, data = settings.method.build(settings, table)
        model.load_state_dict(read_checkpoint(checkpoint_file(file.parent)).weights)
        training = {str(domain): rows for domain, rows in table[table.split == "train"].groupby("domain")}
        rows = training | evaluation_rows(table, "val")
        heading = f"RVSL on data={settings.data.name}, {settings.control_name or 'default haze'}"
        if {"real_clear", "real_hazy"} <= rows.keys():
            results.setdefault(f"{heading}: images", []).append(appearances(model, data, rows))
        results.setdefault(f"{heading}: shares of the gradient", []).append(gradients(model, data))
    for heading, frames in results.items():
        print(f"\n{heading}, mean of {len(frames)} runs\n{(sum(frames) / len(frames)).round(1).to_string()}")
