"""The recipe: one pass over pairs of views, giving every loss."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import losses, reference
from .designs import SPEC, Design
from .network import FeatureNetwork
from .pairs import View
from .warps import CROP, look_up

BEST_PEAKS = 208  # In the second view of each pair.
OTHER_PEAKS = 32  # Drawn from the rest, so that low scores stay calibrated.
RIVAL_PEAKS = 420  # In the first view: a keypoint is found again if it lands on one of these.
WEIGHTS = {
    "descriptor": 1.0,
    "context": 0.25,
    "teacher": 8.0,
    "landmarks": 1.0,
    "praise": 4.0,
    "orientation": 0.7,
    "peaks": 0.25,
    "position": 1.5,
    "reliability": 2.0,
    "ranking": 0.05,
    "silence": 10.0,
}


class Tracks(NamedTuple):
    """Keypoints of a second view, followed into the first."""

    xy_first: Tensor  # The first view's own keypoint where `found`, else the true place.
    xy_second: Tensor
    score_first: Tensor
    score_second: Tensor
    turn: Tensor  # The true rotation from the first view to the second.
    visible: Tensor
    found: Tensor
    error: Tensor  # Pixels from the true place to the first view's nearest keypoint.
    praise_loss: Tensor  # How far the first view's scores are from the teacher's ranks.


def _track(
    rng: np.random.Generator, first: View, second: View, score_first: Tensor, score_second: Tensor
) -> Tracks:
    device = score_first.device
    peaks = reference.find_peaks(score_second.detach())
    rest = BEST_PEAKS + rng.integers(max(1, len(peaks) - BEST_PEAKS), size=OTHER_PEAKS)
    chosen = torch.tensor([*range(BEST_PEAKS), *rest], device=device) % len(peaks)
    xy, score = reference.centroids(score_second, peaks[chosen])
    rival_xy, rival_score = reference.centroids(
        score_first, reference.find_peaks(score_first.detach())[:RIVAL_PEAKS]
    )

    points = xy.detach().cpu().numpy()
    on_photo = second.warp.to_photo(points)
    landed, visible = first.warp.to_view(on_photo)
    # Parallax shows some parts twice. Only the copy that the way back reaches counts.
    returned, settled = second.warp.to_view(on_photo)
    visible &= settled & (np.abs(returned - points).max(1) < 0.5)
    visible &= look_up(second.clear, points) > 0
    turn = second.warp.upright_angle(points) - first.warp.upright_angle(landed)

    homography = xy.new_tensor(second.warp.onto(first.warp).homography)
    moved = xy + xy.new_tensor(look_up(second.warp.displacement, points))
    projected = moved @ homography[:, :2].T + homography[:, 2]
    truth = projected[:, :2] / projected[:, 2:]
    nearest = torch.cdist(truth.detach(), rival_xy.detach()).argmin(1)
    error = ((truth - rival_xy[nearest]).square().sum(1) + 0.01).sqrt()
    seen = torch.from_numpy(visible).to(device)
    found = seen & (error < 2.5)
    xy_first = torch.where(found[:, None], rival_xy[nearest], truth).detach()
    praise = xy.new_tensor(look_up(first.praise, rival_xy.detach().cpu().numpy()))
    # Without a teacher there is no praise, and so no loss.
    surprise = F.binary_cross_entropy_with_logits(rival_score, praise) * praise.any()
    scores = rival_score[nearest], score
    return Tracks(xy_first, xy.detach(), *scores, xy.new_tensor(turn), seen, found, error, surprise)


class FeatureRecipe(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.network = FeatureNetwork(design)
        self.symmetry = self.network.dense.symmetry()
        # Only the teacher's distances matter, so its rows may be turned to suit our two blocks.
        width = sum(SPEC.blocks)
        self.to_teacher = nn.Parameter(torch.eye(width))

    def forward(
        self, rng: np.random.Generator, pairs: list[tuple[View, View]], progress: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The total loss, and its parts with the share of keypoints found and matched."""
        count, device = len(pairs), self.to_teacher.device
        views = [pair[side] for side in (0, 1) for pair in pairs]

        def stacked(field: str) -> Tensor:
            return torch.from_numpy(np.stack([getattr(v, field) for v in views])).to(device)

        scores, maps = self.network(stacked("image")[:, None].float())
        each = [_track(rng, *pair, scores[i], scores[count + i]) for i, pair in enumerate(pairs)]
        tracks = Tracks(*map(torch.stack, zip(*each, strict=True)))
        xy = torch.cat([tracks.xy_first, tracks.xy_second])

        histograms = self.network.histograms(maps, xy)
        angle_first, angle_second = reference.histogram_angle(histograms.detach()).chunk(2)
        # Descriptors learn to bear the orientation's small errors, not its gross ones.
        oriented = losses.wrap(angle_first + tracks.turn - angle_second).abs() < 0.45
        angle_first = torch.where(oriented, angle_first, angle_second - tracks.turn)
        rows = self.network.describe(
            maps,
            torch.cat([xy, stacked("label_xy")], 1),
            torch.cat([torch.cat([angle_first, angle_second]), stacked("label_angle")], 1),
        )
        parts, matched = self._descriptor_losses(rows[:, : xy.shape[1]], tracks)
        labels = stacked("labels")
        parts["teacher"] = self._teacher_loss(rows[:, xy.shape[1] :], labels)
        parts["landmarks"] = losses.landmark_loss(scores, stacked("label_xy"), labels.any(-1))
        parts["praise"] = tracks.praise_loss.mean()

        disagreement = losses.orientation_loss(
            histograms[:count], histograms[count:], tracks.turn, 2 + 10 * progress
        )
        parts["orientation"] = losses.masked_mean(disagreement, tracks.visible)
        parts["peaks"] = self._peak_loss(pairs, scores)
        # The logarithm keeps pressing on keypoints that are already within a pixel.
        parts["position"] = losses.masked_mean((10 * tracks.error).log(), tracks.found)
        parts["silence"] = losses.silence_loss(scores, stacked("blank"), SPEC.threshold)
        useful = tracks.found & oriented & matched
        # A keypoint is worth less the further it lands from the truth.
        worth = useful * (1.25 - 0.4 * tracks.error.detach()).clamp(0, 1)
        surprise = F.binary_cross_entropy_with_logits(tracks.score_second, worth, reduction="none")
        parts["reliability"] = losses.masked_mean(surprise, tracks.visible)
        parts["ranking"] = losses.ranking_loss(
            tracks.score_first, tracks.score_second, tracks.found
        )

        total = torch.stack([WEIGHTS[name] * part for name, part in parts.items()]).sum()
        shares = {"found": tracks.found, "oriented": oriented, "matched": matched, "useful": useful}
        for name, share in shares.items():
            parts[name] = losses.masked_mean(share[:, :BEST_PEAKS], tracks.visible[:, :BEST_PEAKS])
        return total, parts

    @staticmethod
    def _descriptor_losses(rows: Tensor, tracks: Tracks) -> tuple[dict[str, Tensor], Tensor]:
        first, second = rows.flatten(0, 1).chunk(2)
        visible = tracks.visible.flatten()
        # Points within 4 px of each other are not told apart; unseen ones are no negatives.
        close = torch.block_diag(*(torch.cdist(tracks.xy_first, tracks.xy_first) < 4))
        ignored = (close | ~visible[:, None]).fill_diagonal_(False) * -40.0
        split = SPEC.blocks[0]
        context = first[:, :split] @ second[:, :split].T
        similarity = torch.addmm(context, first[:, split:], second[:, split:].T)
        parts = {
            "descriptor": losses.matching_loss(similarity, ignored, visible),
            # The pruning matcher shortlists by this block alone.
            "context": losses.matching_loss(2 * context, ignored, visible),
        }
        ranked = similarity.detach() + ignored
        matched = (ranked.diagonal() >= ranked.amax(0)) & (ranked.diagonal() >= ranked.amax(1))
        return parts, matched.view_as(tracks.visible)

    def _teacher_loss(self, rows: Tensor, labels: Tensor) -> Tensor:
        cosine = ((rows @ self.to_teacher) * labels).sum(-1)
        return losses.masked_mean(1 - cosine, labels.any(-1))

    @torch.no_grad()
    def constrain(self) -> None:
        """Follows each step."""
        self.symmetry.restore()
        # A Newton-Schulz iteration keeps it a rotation.
        turn = self.to_teacher
        turn.copy_(1.5 * turn - 0.5 * turn @ turn.T @ turn)

    @staticmethod
    def _peak_loss(pairs: list[tuple[View, View]], scores: Tensor) -> Tensor:
        places = np.stack([second.warp.onto(first.warp).dense() for first, second in pairs])
        grid = (scores.new_tensor(places) + 0.5) * (2 / CROP) - 1
        first, second = scores.chunk(2)
        aligned = F.grid_sample(first[:, None], grid, align_corners=False)[:, 0]
        clear = torch.from_numpy(np.stack([pair[1].clear for pair in pairs])).to(scores.device)
        inside = (grid[..., 0].abs() < 0.98) & (grid[..., 1].abs() < 0.98)
        return losses.peak_loss(aligned, second, inside & clear.bool())
