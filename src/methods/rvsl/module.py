"""RVSL (Chen et al., ECCV 2022): two encoders, two image decoders and one re-identification backbone."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rvsl.checkpoint import Header, read_checkpoint
from rvsl.losses.adversarial import discriminator_loss, generator_loss
from rvsl.losses.identity import identity_loss
from rvsl.losses.priors import colinear_loss, dark_channel_loss, midc_loss, total_variation_loss
from rvsl.losses.triplet import triplet_loss
from rvsl.methods.rvsl.data import Batch, Key
from rvsl.methods.rvsl.settings import WEIGHTS
from rvsl.nets.base import classifier
from rvsl.nets.discriminator import PatchDiscriminator
from rvsl.nets.image_decoder import ImageDecoder
from rvsl.nets.rvsl import Embedded, RVSLDescriptor
from rvsl.registry import find
from rvsl.settings import AdversarialLoss, Stream, Trunk, Weather
from rvsl.training.datamodule import Step
from rvsl.training.module import Method, Terms

OTHER: dict[Weather, Weather] = {"clear": "hazy", "hazy": "clear"}


class Pass(NamedTuple):
    """Images of one weather after their encoder, the opposite weather's decoder and the backbone."""

    images: Tensor
    rendered: Tensor
    embedding: Tensor  # z
    after_neck: Tensor  # g


class RVSL(Method):
    descriptor: RVSLDescriptor  # E_H and D_ReID

    def __init__(
        self,
        vehicles: list[str],
        trunk: Trunk,
        image_size: int,
        weights: Mapping[str, float] | None = None,
        encoder_blocks: int = 2,
        decoder_width: int = 64,
        decoder: Literal["text", "figure"] = "text",
        loss_embedding: Literal["after_neck", "before_neck"] = "after_neck",
        adversarial: AdversarialLoss = "saturating",
        discriminator_lr: float = 2e-4,
        triplet_margin: float = 0.3,
        name: str = "RVSL",
        **shared: Any,
    ) -> None:
        """The options are those of `conf/method/rvsl.yaml`, and `shared` are `Method`'s."""
        shape, arguments = (decoder_width, decoder == "figure"), {"encoder_blocks": encoder_blocks}
        about: dict[str, Any] = {"trunk": trunk, "image_size": image_size, "vehicles": vehicles, "arguments": arguments}
        super().__init__(
            Header(method=name, network="rvsl", decoder=shape, **about), {**WEIGHTS, **(weights or {})}, **shared
        )
        self.save_hyperparameters(logger=False)
        self.loss_embedding, self.adversarial = loss_embedding, adversarial
        self.discriminator_lr, self.triplet_margin = discriminator_lr, triplet_margin
        self.added_terms = {name: find("term", name) for name in self.weights if name not in WEIGHTS}
        self.clear_encoder = deepcopy(self.descriptor.hazy_encoder)  # E_C
        decoder_shape = self.clear_encoder, self.descriptor.doublings, *shape
        self.hazy_decoder = ImageDecoder(*decoder_shape)  # D_H
        self.clear_decoder = ImageDecoder(*decoder_shape)  # D_C
        self.classifier = classifier(self.descriptor.reid_decoder.channels, len(vehicles))
        self.discriminators = nn.ModuleDict({f"of_{weather}": PatchDiscriminator() for weather in OTHER})
        self.to(memory_format=torch.channels_last)

    def terms(self, batch: Batch) -> Terms:
        """The generators' and the discriminators' terms. They share no gradient, so one backward pass serves both."""
        self.discriminators.requires_grad_(False)
        terms, fakes = self.generator_terms(batch)
        self.discriminators.requires_grad_(True)
        return terms | self.discriminator_terms(batch, fakes)

    # The three streams

    def synthetic_terms(self, clear: Pass, hazy: Pass, labels: Tensor) -> Terms:
        return {
            "domain_transformation": F.l1_loss(clear.rendered, hazy.images) + F.l1_loss(hazy.rendered, clear.images),
            **self.label_terms(labels, clear, hazy),
            "pair_consistency": F.l1_loss(clear.embedding, hazy.embedding),
        }

    def real_clear_terms(self, clear: Pass, hazed: Pass) -> Terms:
        return {
            **self.consistency_terms(clear, hazed),
            "midc": midc_loss(clear.images, hazed.images),
            "colinear": colinear_loss(clear.images, hazed.images),
        }

    def real_hazy_terms(self, hazy: Pass, dehazed: Pass) -> Terms:
        return {
            **self.consistency_terms(hazy, dehazed),
            "dark_channel": dark_channel_loss(dehazed.images),
            "total_variation": total_variation_loss(dehazed.images),
        }

    def consistency_terms(self, source: Pass, twin: Pass) -> Terms:
        return {
            "render_consistency": F.l1_loss(twin.rendered, source.images),
            "embedding_consistency": F.l1_loss(source.embedding, twin.embedding),
        }

    def label_terms(self, labels: Tensor, *weathers: Pass) -> Terms:
        """Summed over the weathers; triplets are mined within each."""
        identity = [identity_loss(self.classifier(each.after_neck), labels) for each in weathers]
        triplet = [triplet_loss(each.embedding, labels, self.triplet_margin) for each in weathers]
        return {"identity": torch.stack(identity).sum(), "triplet": torch.stack(triplet).sum()}

    def generator_terms(self, batch: Batch) -> tuple[Terms, dict[Weather, Tensor]]:
        """Every term of the step, named "stream/term", and the images rendered from real ones, by their weather."""
        streams = batch.active
        passes = self.translate({key: images for key, images in batch.images.items() if key[0] in streams})
        twins: dict[Key, Tensor] = {
            (stream, OTHER[weather]): passes[stream, weather].rendered
            for stream, weather in passes
            if stream != "synthetic"
        }
        with _as_at_inference(self):
            passes |= self.translate(twins)

        terms: dict[Stream, Terms] = {}
        with torch.autocast(self.device.type, enabled=False):
            for stream in streams:
                clear, hazy = passes[stream, "clear"], passes[stream, "hazy"]
                if stream == "synthetic":
                    terms[stream] = self.synthetic_terms(clear, hazy, batch.labels[stream])
                elif stream == "real_clear":
                    terms[stream] = self.real_clear_terms(clear, hazy)
                else:
                    terms[stream] = self.real_hazy_terms(hazy, clear)
                if stream != "synthetic" and stream in batch.labels:  # RVSL-F
                    terms[stream] |= self.label_terms(batch.labels[stream], clear if stream == "real_clear" else hazy)
                added = {name: term(stream, clear, hazy) for name, term in self.added_terms.items()}
                terms[stream] |= {name: term for name, term in added.items() if term is not None}
        fakes = {}
        for (stream, weather), twin in twins.items():
            if _real_side(batch, weather) is not None:
                terms[stream]["adversarial"] = generator_loss(
                    self.discriminators[f"of_{weather}"](twin), self.adversarial
                )
                fakes[weather] = twin.detach()
        return {f"{stream}/{name}": term for stream in terms for name, term in terms[stream].items()}, fakes

    def discriminator_terms(self, batch: Batch, fakes: Mapping[Weather, Tensor]) -> Terms:
        """Each discriminator learns real images of its own weather against renderings of that weather."""
        terms = {}
        for weather, fake in fakes.items():
            real = _real_side(batch, weather)
            assert real is not None
            real = real[: len(fake)]
            logits = self.discriminators[f"of_{weather}"](torch.cat([real, fake])).split([len(real), len(fake)])
            terms[f"discriminator/{weather}"] = discriminator_loss(logits[0], logits[1], self.adversarial)
        return terms

    # Running the networks

    def translate(self, images: Mapping[Key, Tensor]) -> dict[Key, Pass]:
        """Render and embed the images of several streams, running each network once."""
        keys, rendered, features = [], [], []
        for weather, encoder, decoder in (
            ("clear", self.clear_encoder, self.hazy_decoder),
            ("hazy", self.descriptor.hazy_encoder, self.clear_decoder),
        ):
            if own := [key for key in images if key[1] == weather]:
                encoded = encoder(torch.cat([images[key] for key in own]))
                keys += own
                rendered += decoder(encoded).split([len(images[key]) for key in own])
                features.append(encoded.features)
        if not keys:
            return {}
        embedded: Embedded = self.descriptor.reid_decoder(torch.cat(features))
        sizes = [len(images[key]) for key in keys]
        z, g = getattr(embedded, self.loss_embedding).split(sizes), embedded.after_neck.split(sizes)
        return {key: Pass(images[key], *outputs) for key, *outputs in zip(keys, rendered, z, g, strict=True)}

    @torch.no_grad()
    def panel(self, key: Key, images: Tensor) -> dict[str, Tensor]:
        """Images beside their rendering in the other weather, and its rendering back."""
        back = key[0], OTHER[key[1]]
        with _as_at_inference(self):
            rendered = self.translate({key: images})[key].rendered
            return {"input": images, "rendered": rendered, "cycled": self.translate({back: rendered})[back].rendered}

    def panels(self, data: Any, checkpoint: Path) -> dict[str, dict[str, Tensor]]:
        self.cpu().load_state_dict(read_checkpoint(checkpoint).weights)
        return {f"{key[0]}: from {key[1]}": self.panel(key, images) for key, images in data.samples(10).items()}

    # Optimisation

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        generators = nn.ModuleList(network for network in self.children() if network is not self.discriminators)
        judges = {"params": self.discriminators.parameters(), "peak_lr": self.discriminator_lr}
        return [self.main_optimizer(generators), torch.optim.Adam([judges], betas=(0.5, 0.999), fused=True)]

    def rates(self, step: Step) -> list[float]:
        """The discriminators' rate is flat, then falls linearly to zero over the second half."""
        return [*super().rates(step), min(1.0, 2 * (1 - step.progress))]


def _real_side(batch: Batch, weather: Weather) -> Tensor | None:
    """Real images of a weather or, where that stream is left out, the synthetic stream's."""
    real: Stream = "real_clear" if weather == "clear" else "real_hazy"
    return batch.images.get((real, weather), batch.images.get(("synthetic", weather)))


@contextmanager
def _as_at_inference(module: nn.Module) -> Iterator[None]:
    """Normalise with BatchNorm's running statistics, and leave them alone.

    Rendered twins pass this way. They are too few for statistics of their own, and must not shift those that
    inference applies to photographs. It has to be the last pass before the backward one: a later pass in training
    mode would change the statistics that this one's gradient reads.
    """
    was_training = module.training
    module.eval()
    try:
        yield
    finally:
        module.train(was_training)
