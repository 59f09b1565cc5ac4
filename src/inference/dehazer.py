"""Removing haze from images of any size."""

from pathlib import Path

import numpy as np
import timm
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from rvsl.checkpoint import load_network, load_weights, read_checkpoint
from rvsl.data.datasets import stack_pixels
from rvsl.data.images import ImageSource, load_rgb, to_pil
from rvsl.errors import UserError
from rvsl.inference.model import Model
from rvsl.nets.base import Network
from rvsl.nets.compared.mprnet import Dehazed
from rvsl.nets.image_decoder import ImageDecoder
from rvsl.nets.rvsl import RVSLDescriptor

MAX_PIXELS = 9_000_000  # a 4K frame fits
_MULTIPLE = 16


class RVSLDehazer(Network):
    """E_H, then D_C."""

    restores = True

    def __init__(self, descriptor: RVSLDescriptor, width: int, full_resolution_convs: bool) -> None:
        super().__init__()
        self.encoder = descriptor.hazy_encoder
        self.decoder = ImageDecoder(self.encoder, descriptor.doublings, width, full_resolution_convs)

    def forward(self, images: Tensor) -> Tensor:
        return self.decoder(self.encoder(images))


class Dehazer(Model):
    def __init__(self, checkpoint: Path, device: str, precision: str) -> None:
        header, network = load_network(checkpoint)
        if isinstance(network, RVSLDescriptor) and header.decoder:
            if timm.get_pretrained_cfg_value(header.trunk.name, "fixed_input_size"):
                raise UserError(
                    f"{header.trunk.name} takes images of one size only. Dehaze with a convolutional backbone."
                )
            network = RVSLDehazer(network, *header.decoder)
            load_weights(network.decoder, read_checkpoint(checkpoint).under("clear_decoder."), checkpoint)
        elif isinstance(network, Dehazed):
            network = network.dehazer
        elif not network.restores:
            raise UserError(f"{header.title} does not dehaze. Use a checkpoint of RVSL, MPRNet or setting=dehaze.")
        super().__init__(network, header, device, precision)

    def __call__(self, image: ImageSource) -> Image.Image:
        hazy = stack_pixels([np.asarray(load_rgb(image))]).to(self.device) / 255
        height, width = hazy.shape[2:]
        padded = F.pad(hazy, (0, -width % _MULTIPLE, 0, -height % _MULTIPLE), mode="replicate")
        return to_pil(self.run(padded)[0, :, :height, :width])
