"""What every recipe shares: the pass over a batch of pairs, and the hooks that the loop calls."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cvlearnedkp.arguments import choice, real_number

from . import losses, reference
from .designs import SPEC
from .network import FeatureNetwork
from .pairs import Pairs, by_view
from .sampling import Sampling
from .symmetry import Symmetry
from .tracks import Tracks, follow

type Parts = dict[str, Tensor]

MOST_WEIGHT = 1000
# Rows compete within groups of up to this many pairs. That is about as many rows as an image has,
# and it keeps the cost of a step in proportion to its pairs.
MOST_RIVAL_PAIRS = 4


@dataclass
class Batch:
    """A step's pairs and what the network made of them. Tensors hold every first view first."""

    pairs: Pairs
    sampling: Sampling
    rng: np.random.Generator
    progress: float  # Through the run, from 0 to 1.
    responses: Tensor
    maps: list[Tensor]
    tracks: Tracks
    histograms: Tensor
    angle: Tensor  # The frames to describe the tracks in.
    oriented: Tensor  # Whether the two views' own angles agree.

    def aligned_responses(self) -> tuple[Tensor, Tensor, Tensor]:
        """The first views' responses warped onto the second's, those, and where both are seen."""
        mild, strong = self.pairs.warps
        grid = (strong.onto(mild).dense() + 0.5) * (2 / self.sampling.side) - 1
        first, second = self.responses.chunk(2)
        aligned = F.grid_sample(first[:, None], grid, align_corners=False)[:, 0]
        inside = (grid[..., 0].abs() < 0.98) & (grid[..., 1].abs() < 0.98)
        return aligned, second, inside & self.pairs.clear

    def silence_loss(self, ceiling: float) -> Tensor:
        # The mean is over all views, and the first ones have nothing blank.
        return losses.silence_loss(self.responses.chunk(2)[1], self.pairs.blank, ceiling) / 2

    def orientation_loss(self) -> Tensor:
        first, second = self.histograms.chunk(2)
        loss = losses.orientation_loss(first, second, self.tracks.turn, 2 + 10 * self.progress)
        return losses.masked_mean(loss, self.tracks.visible)

    def uncrowded(self, scores: Tensor, xy: Tensor) -> Tensor:
        """What the scores of each view's keypoints, best first, would be without their neighbours.

        Neighbours err together, so each adds less to a fit than a keypoint that stands alone.
        Losses on these values teach the network to mark crowded keypoints down. That alone would
        favour the edges, where keypoints see least and are least exact, so those lose marks too.
        """
        sampling = self.sampling
        crowd = sampling.spread * losses.crowding(xy, sampling.best_peaks)
        return scores + crowd + sampling.border * losses.at_border(xy, sampling.side)

    def score_losses(self, matched: Tensor) -> Parts:
        """For a response that is the score: keypoints should repeat, and know if they will."""
        tracks = self.tracks
        # A keypoint is worth less the further it lands from the truth.
        worth = (tracks.found & self.oriented & matched) * (1.25 - 0.4 * tracks.error).clamp(0, 1)
        surprise = F.binary_cross_entropy_with_logits(
            self.uncrowded(tracks.score_second, tracks.xy_second), worth.detach(), reduction="none"
        )
        gaps = (score - score.roll(37, -1) for score in (tracks.score_first, tracks.score_second))
        return {
            "peaks": losses.peak_loss(*self.aligned_responses()),
            # The logarithm keeps pressing on keypoints that are already within a pixel.
            "position": losses.masked_mean((10 * tracks.error).log(), tracks.found),
            "reliability": losses.masked_mean(surprise, tracks.visible),
            "ranking": losses.masked_mean(
                losses.ranking_hinge(*gaps), tracks.found & tracks.found.roll(37, -1)
            ),
        }

    def descriptor_losses(self, rows: Tensor) -> tuple[Parts, Tensor]:
        """The losses of the tracks' two-block rows, and which tracks they match."""
        count = len(self.tracks.visible)
        together = max(pairs for pairs in range(1, MOST_RIVAL_PAIRS + 1) if count % pairs == 0)
        first, second = rows.reshape(2, count // together, -1, rows.shape[-1])
        visible, sharpness = self.tracks.visible.view(first.shape[:2]), self.sampling.sharpness
        ignored = self.tracks.confusable(self.sampling.same_place, together) * -40.0
        split = SPEC.blocks[0]
        context = first[..., :split] @ second[..., :split].mT
        similarity = torch.baddbmm(context, first[..., split:], second[..., split:].mT)
        parts = {
            "descriptor": losses.matching_loss(similarity, ignored, visible, sharpness),
            # The pruning matcher shortlists by this block alone.
            "context": losses.matching_loss(2 * context, ignored, visible, sharpness),
        }
        return parts, losses.mutual(similarity + ignored).view_as(self.tracks.visible)


class Recipe(nn.Module, ABC):
    """Networks, and the losses that train them."""

    weights: Mapping[str, float]  # Of each loss.
    rate: ClassVar = 4e-3  # The peak learning rate, unless a run sets its own.
    has_teacher: ClassVar = False
    sampling = Sampling()
    contraction: ClassVar[float] = 1  # Of the distances between rows, when they are exported.
    # Stages before the last, by the share of the run at their end. Each is exported too.
    stages: ClassVar[dict[str, float]] = {}

    def __init__(self, network: FeatureNetwork, symmetry: Symmetry) -> None:
        super().__init__()
        self.network, self.symmetry = network, symmetry

    @abstractmethod
    def losses(self, batch: Batch) -> tuple[Parts, Tensor]:
        """Each loss, and which tracks the descriptors match."""

    def set_weight(self, name: str, weight: float) -> None:
        """Of a loss, or of the marks that a score loses in a crowd or at an edge."""
        named = {loss.replace(" ", "_"): loss for loss in self.weights}
        marks = ["spread", "border"] if "reliability" in named else []
        choice(name, "the name of a weight", [*named, *marks])
        real_number(weight, f"the weight {name}", 0, MOST_WEIGHT)
        if name in marks:
            self.sampling = replace(self.sampling, **{name: weight})  # type: ignore[arg-type]
        else:
            self.weights = {**self.weights, named[name]: weight}

    def constrain(self) -> None:
        """Follows each step."""
        self.symmetry.restore()

    def forward(
        self, rng: np.random.Generator, pairs: Pairs, progress: float
    ) -> tuple[Tensor, Parts]:
        """The total loss, and its parts with the share of keypoints found and matched."""
        network, pairs = self.network, pairs.to(next(self.parameters()).device)
        responses, maps = network(by_view(pairs.images)[:, None].float())
        tracks = follow(rng, self.sampling, pairs, network.scoring(responses))
        histograms = network.histograms(maps, tracks.xy)
        first, second = reference.histogram_angle(histograms.detach()).chunk(2)
        # Descriptors learn to bear the orientation's small errors, not its gross ones.
        oriented = losses.wrap(first + tracks.turn - second).abs() < self.sampling.same_angle
        angle = torch.cat([torch.where(oriented, first, second - tracks.turn), second])
        if network.spec.upright:
            angle, oriented = torch.zeros_like(angle), torch.ones_like(oriented)

        batch = Batch(
            pairs,
            self.sampling,
            rng,
            progress,
            responses,
            maps,
            tracks,
            histograms,
            angle,
            oriented,
        )
        parts, matched = self.losses(batch)
        total = torch.stack([self.weights[name] * part for name, part in parts.items()]).sum()
        useful = tracks.found & oriented & matched
        shares = {"found": tracks.found, "oriented": oriented, "matched": matched, "useful": useful}
        best = self.sampling.best_peaks
        for name, share in shares.items():
            parts[name] = losses.masked_mean(share[:, :best], tracks.visible[:, :best])
        return total, parts
