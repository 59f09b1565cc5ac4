"""RVSL (Chen et al., ECCV 2022): two encoders, two image decoders and one re-identification trunk."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rvsl.checkpoint import Header
from rvsl.data.streams import Batch, Key, StreamsDataModule
from rvsl.losses.adversarial import discriminator_loss, generator_loss
from rvsl.losses.identity import identity_loss
from rvsl.losses.priors import colinear_loss, dark_channel_loss, midc_loss, total_variation_loss
from rvsl.losses.triplet import triplet_loss
from rvsl.methods.base import Method, Terms
from rvsl.nets.base import classifier
from rvsl.nets.discriminator import PatchDiscriminator
from rvsl.nets.image_decoder import ImageDecoder
from rvsl.nets.rvsl import Embedded, RVSLDescriptor
from rvsl.schedule import discriminator_rate
from rvsl.settings import RVSLMethod, Stream, Train, Weather

OTHER: dict[Weather, Weather] = {"clear": "hazy", "hazy": "clear"}


class Pass(NamedTuple):
    """Images of one weather after their encoder, the opposite weather's decoder and the trunk."""

    images: Tensor
    rendered: Tensor
    embedding: Tensor  # z
    after_neck: Tensor  # g


class RVSL(Method):
    descriptor: RVSLDescriptor  # E_H and D_ReID

    def __init__(self, settings: Train, method: RVSLMethod, data: StreamsDataModule) -> None:
        missing = " or ".join(stream.replace("_", " ") for stream in method.streams if stream not in data.present)
        decoder = method.decoder_width, method.decoder == "figure"
        header = Header(
            method=method.name + (f", no {missing} images" if missing else ""),
            network="rvsl",
            arguments={"encoder_blocks": method.encoder_blocks},
            trunk=settings.trunk,
            image_size=settings.image_size,
            vehicles=data.vehicles,
            decoder=decoder,
        )
        super().__init__(settings, data.schedule, header)
        self.method = method
        self.clear_encoder = deepcopy(self.descriptor.hazy_encoder)  # E_C
        decoder_shape = self.clear_encoder, self.descriptor.doublings, *decoder
        self.hazy_decoder = ImageDecoder(*decoder_shape)  # D_H
        self.clear_decoder = ImageDecoder(*decoder_shape)  # D_C
        self.classifier = classifier(self.descriptor.reid_decoder.channels, len(data.vehicles))
        self.discriminators = nn.ModuleDict({f"of_{weather}": PatchDiscriminator() for weather in OTHER})
        self.to(memory_format=torch.channels_last)

    def terms(self, batch: Batch) -> Terms:
        """The generators' and the discriminators' terms. They share no gradient, so one backward pass serves both."""
        self.discriminators.requires_grad_(False)
        terms, fakes = self.generator_terms(batch)
        self.discriminators.requires_grad_(True)
        return terms | self.discriminator_terms(batch, fakes)

    def weight(self, name: str) -> float:
        group, _, term = name.partition("/")
        return 1 if group == "discriminator" else self.method.weights[term]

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
        triplet = [triplet_loss(each.embedding, labels, self.method.triplet_margin) for each in weathers]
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
        fakes = {}
        for (stream, weather), twin in twins.items():
            if _real_side(batch, weather) is not None:
                terms[stream]["adversarial"] = generator_loss(
                    self.discriminators[f"of_{weather}"](twin), self.method.adversarial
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
            terms[f"discriminator/{weather}"] = discriminator_loss(logits[0], logits[1], self.method.adversarial)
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
        z, g = getattr(embedded, self.method.loss_embedding).split(sizes), embedded.after_neck.split(sizes)
        return {key: Pass(images[key], *outputs) for key, *outputs in zip(keys, rendered, z, g, strict=True)}

    @torch.no_grad()
    def panel(self, key: Key, images: Tensor) -> dict[str, Tensor]:
        """Images beside their rendering in the other weather, and its rendering back."""
        back = key[0], OTHER[key[1]]
        with _as_at_inference(self):
            rendered = self.translate({key: images})[key].rendered
            return {"input": images, "rendered": rendered, "cycled": self.translate({back: rendered})[back].rendered}

    # Optimisation

    def make_optimizers(self) -> list[torch.optim.Optimizer]:
        generators = nn.ModuleList(network for network in self.children() if network is not self.discriminators)
        judges = {"params": self.discriminators.parameters(), "peak_lr": self.method.discriminator_lr}
        return [self.main_optimizer(generators), torch.optim.Adam([judges], betas=(0.5, 0.999), fused=True)]

    def rates(self, step: int) -> list[float]:
        return [*super().rates(step), discriminator_rate(self.schedule.progress(step))]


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
