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
from rvsl.methods.rvsl.settings import OWN_WEIGHTS, WEIGHTS, Embedding
from rvsl.nets.base import classifier
from rvsl.nets.discriminator import PatchDiscriminator
from rvsl.nets.image_decoder import ImageDecoder
from rvsl.nets.rvsl import Embedded, Encoder, RVSLDescriptor
from rvsl.registry import find
from rvsl.settings import AdversarialLoss, Stream, Trunk, Weather
from rvsl.training.datamodule import Step
from rvsl.training.module import Method, Terms

OTHER: dict[Weather, Weather] = {"clear": "hazy", "hazy": "clear"}


class Pass(NamedTuple):
    """Images of one weather after their encoder, the opposite weather's decoder and the backbone."""

    images: Tensor
    rendered: Tensor
    embedding: Tensor  # z, for the triplet term
    after_neck: Tensor  # g
    before_neck: Tensor  # f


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
        loss_embedding: Embedding = "before_neck",
        consistency_embedding: Embedding | None = None,
        adversarial: AdversarialLoss = "saturating",
        discriminator_lr: float = 2e-4,
        discriminator_width: int = 64,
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
        self.consistency_embedding = consistency_embedding or loss_embedding
        self.discriminator_lr, self.triplet_margin = discriminator_lr, triplet_margin
        self.added_terms = {name: find("term", name) for name in self.weights if name not in OWN_WEIGHTS}
        self.clear_encoder = deepcopy(self.descriptor.hazy_encoder)  # E_C
        decoder_shape = self.clear_encoder, self.descriptor.doublings, *shape
        self.hazy_decoder = ImageDecoder(*decoder_shape)  # D_H
        self.clear_decoder = ImageDecoder(*decoder_shape)  # D_C
        self.classifier = classifier(self.descriptor.reid_decoder.channels, len(vehicles))
        self.discriminators = nn.ModuleDict(
            {f"of_{weather}": PatchDiscriminator(discriminator_width) for weather in OTHER}
        )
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
            "pair_consistency": self.embedding_gap(clear, hazy),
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
            "embedding_consistency": self.embedding_gap(source, twin),
        }

    def embedding_gap(self, first: Pass, second: Pass) -> Tensor:
        return F.l1_loss(getattr(first, self.consistency_embedding), getattr(second, self.consistency_embedding))

    def label_terms(self, labels: Tensor, *weathers: Pass) -> Terms:
        """Summed over the weathers; triplets are mined within each."""
        identity = [identity_loss(self.classifier(each.after_neck), labels) for each in weathers]
        triplet = [triplet_loss(each.embedding, labels, self.triplet_margin) for each in weathers]
        return {"identity": torch.stack(identity).sum(), "triplet": torch.stack(triplet).sum()}

    def generator_terms(self, batch: Batch) -> tuple[Terms, dict[Weather, Tensor]]:
        """Every term of the step, named "stream/term", and the images rendered from real ones, by their weather."""
        streams = batch.active
        photographs = {key: images for key, images in batch.images.items() if key[0] in streams}
        features, rendered = self.translate(photographs)
        twins: dict[Key, Tensor] = {
            (stream, OTHER[weather]): rendered[stream, weather] for stream, weather in rendered if stream != "synthetic"
        }
        embedded = self.embed(features | self.encode_twins(twins, photographs))
        with _as_at_inference(self):
            rendered |= self.translate(twins)[1]
        passes = {
            key: Pass(images, rendered[key], getattr(embedded[key], self.loss_embedding), **embedded[key]._asdict())
            for key, images in (photographs | twins).items()
        }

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

    def encoder(self, weather: Weather) -> Encoder:
        return self.clear_encoder if weather == "clear" else self.descriptor.hazy_encoder

    def translate(self, images: Mapping[Key, Tensor]) -> tuple[dict[Key, Tensor], dict[Key, Tensor]]:
        """The features and the renderings of several streams' images, running each network once."""
        features: dict[Key, Tensor] = {}
        rendered: dict[Key, Tensor] = {}
        for weather, decoder in zip(OTHER, (self.hazy_decoder, self.clear_decoder), strict=True):
            if own := {key: len(images[key]) for key in images if key[1] == weather}:
                encoded = self.encoder(weather)(torch.cat([images[key] for key in own]))
                features |= zip(own, encoded.features.split(list(own.values())), strict=True)
                rendered |= zip(own, decoder(encoded).split(list(own.values())), strict=True)
        return features, rendered

    def encode_twins(self, twins: Mapping[Key, Tensor], photographs: Mapping[Key, Tensor]) -> dict[Key, Tensor]:
        """The twins' features, for embedding consistency.

        Twins are normalised in one batch with photographs. Under running statistics the term would shift an encoder's
        outputs, BatchNorm would undo the shift, and the encoder would drift without end. No gradient goes back to the
        decoders, which could meet the term by leaving the weather as it is.
        """
        features = {}
        for key, twin in twins.items():
            company = [images[::2] for (_, weather), images in photographs.items() if weather == key[1]]
            features[key] = self.encoder(key[1])(torch.cat([twin.detach(), *company])).features[: len(twin)]
        return features

    def embed(self, features: Mapping[Key, Tensor]) -> dict[Key, Embedded]:
        sizes = [len(own) for own in features.values()]
        both = (own.split(sizes) for own in self.descriptor.reid_decoder(torch.cat(list(features.values()))))
        return {key: Embedded(*own) for key, *own in zip(features, *both, strict=True)}

    @torch.no_grad()
    def panel(self, key: Key, images: Tensor) -> dict[str, Tensor]:
        """Images beside their rendering in the other weather, and its rendering back."""
        back = key[0], OTHER[key[1]]
        with _as_at_inference(self):
            rendered = self.translate({key: images})[1][key]
            return {"input": images, "rendered": rendered, "cycled": self.translate({back: rendered})[1][back]}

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

    Twins are rendered back this way, since they are too few for statistics of their own. It has to be the last pass
    before the backward one: a later pass in training mode would change the statistics that this one's gradient reads.
    """
    was_training = module.training
    module.eval()
    try:
        yield
    finally:
        module.train(was_training)
