"""A network that starts as SIFT's detector: parts for location, rotation, scale and description."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cvlearnedkp.model_file import ModelSpec, Sample

from .extrema import Extrema, filtered_cells
from .network import ORIENTATION_BINS, FeatureNetwork, convolution_layer

CHANNELS = 8
GRID = 12  # Samples along a side of the patch.
SPACING = 3.5  # Pixels between them.
WINDOW = 6.0  # Sigma of the votes for the rotation, in pixels.
MOST_ZOOM = 0.4  # As a logarithm.

_STEPS = [(index - (GRID - 1) / 2) * SPACING for index in range(GRID)]
_SURROUND = [
    Sample(0, radius * math.cos(math.tau * i / count), radius * math.sin(math.tau * i / count))
    for radius, count in ((0, 1), (3, 8), (6, 12), (9, 16), (12, 24))
    for i in range(count)
]
SPEC = ModelSpec(
    strides=(2,),
    frequencies=(0, 1, 1, 2),
    orientation_samples=tuple(_SURROUND),
    descriptor_samples=tuple(Sample(0, x, y) for y in _STEPS for x in _STEPS),
    blocks=(128,),
    threshold=-2.0,
    pyramid_step=1.3,
    scale_extrema=True,
)


def _gaussian(side: int, sigma: float) -> tuple[Tensor, Tensor, Tensor]:
    """A Gaussian filter, and the x and y of its taps in units of sigma."""
    y, x = torch.meshgrid([(torch.arange(side) - (side - 1) / 2) / sigma] * 2, indexing="ij")
    weights = torch.exp(-(x * x + y * y) / 2)
    return weights / weights.sum(), x, y


def _frozen(values: Tensor) -> nn.Parameter:
    return nn.Parameter(values, requires_grad=False)


class Location(nn.Module):
    """A difference of Gaussians that is silent on edges, and the map that patches are cut from."""

    def __init__(self) -> None:
        super().__init__()
        blur, x, y = _gaussian(15, 1.8)
        self.blob = _frozen((_gaussian(15, 1.6)[0] - _gaussian(15, 1.6 * 1.3)[0])[None])
        self.stretch = _frozen(torch.stack([x * x - y * y, 2 * x * y])[:, None] * blur)
        self.curvature = _frozen(((x * x + y * y - 2) * blur)[None])
        (fine, u, v), (coarse, x, y) = _gaussian(16, 1.2), _gaussian(16, 2.2)
        pairs = (
            (fine, coarse),
            (fine * u, fine * v),
            (coarse * x, coarse * y),
            (fine * (u * u - v * v), fine * 2 * u * v),
        )
        self.patch_filters = _frozen(torch.stack([f for pair in pairs for f in pair])[:, None])

    def forward(self, images: Tensor) -> list[Tensor]:
        trace, first, second = (
            filtered_cells(images, each) for each in (self.curvature, *self.stretch)
        )
        # 1 for a round blob and 0 for an edge. SIFT's limit on the curvatures' ratio is near 0.33.
        roundness = 1 - (first * first + second * second) / (trace * trace + 1e-6)
        gate = 2 * (F.relu(roundness) - F.relu(roundness - 0.5))
        maps = F.conv2d(images, self.patch_filters, stride=2, padding=7)
        return [filtered_cells(images, self.blob) * gate, maps]


class Rotation(nn.Module):
    """SIFT's histogram of the gradients around a keypoint."""

    def __init__(self) -> None:
        super().__init__()
        angles = torch.arange(ORIENTATION_BINS) * (math.tau / ORIENTATION_BINS)
        self.gradient = _frozen(torch.eye(CHANNELS)[:, 4:6].clone())
        self.directions = _frozen(torch.stack([angles.cos(), angles.sin()]))
        near = torch.tensor([math.exp(-(s.x**2 + s.y**2) / (2 * WINDOW**2)) for s in _SURROUND])
        self.votes = _frozen(torch.kron(near[:, None], torch.eye(ORIENTATION_BINS)))

    def forward(self, surround: Tensor) -> Tensor:
        gradient = surround.reshape(-1, CHANNELS) @ self.gradient
        votes = F.relu(gradient @ self.directions - 0.75 * gradient.norm(dim=1, keepdim=True))
        return (votes.reshape(-1, len(_SURROUND) * ORIENTATION_BINS) @ self.votes + 1e-4).log() * 8


class Scale(nn.Module):
    """Moves the patch's samples out or in. At first it keeps the size of the keypoint's level."""

    places: Tensor

    def __init__(self) -> None:
        super().__init__()
        places = [value for s in SPEC.descriptor_samples for value in (s.x, s.y)]
        self.register_buffer("places", torch.tensor(places))
        self.hidden, self.last = nn.Linear(len(_SURROUND) * CHANNELS, 64), nn.Linear(64, 1)
        for parameter in self.last.parameters():
            nn.init.zeros_(parameter)

    def log_zoom(self, surround: Tensor) -> Tensor:
        return torch.tanh(self.last(F.relu(self.hidden(surround))) * 0.3) * MOST_ZOOM

    def forward(self, surround: Tensor) -> Tensor:
        return (self.log_zoom(surround).exp() - 1) * self.places


class PatchDescriptor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.Sequential(
            convolution_layer(CHANNELS, 32), convolution_layer(32, 48, 4, 2)
        )
        self.summary = nn.Sequential(
            nn.Linear(48 * (GRID // 2) ** 2, 128), nn.BatchNorm1d(128).requires_grad_(False)
        )

    def forward(self, patches: Tensor) -> Tensor:
        hidden = self.convolutions(patches.reshape(-1, GRID, GRID, CHANNELS).permute(0, 3, 1, 2))
        rows = self.summary(hidden.permute(0, 2, 3, 1).reshape(-1, 48 * (GRID // 2) ** 2)).float()
        return rows / (rows.norm(dim=1, keepdim=True) + 1e-12)


def sift_network(scale: Scale) -> FeatureNetwork:
    return FeatureNetwork(SPEC, Location(), Extrema(), Rotation(), scale, PatchDescriptor())
