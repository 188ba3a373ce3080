"""The quadruple siamese network's batches and its losses.

The four branches share their weights and are convolutional, so one pass over each object serves
them all: a triplet's three hypercolumns are read from those maps, not from patches of their own.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from cvlearnedkp.errors import InputError
from cvlearnedkp.parts.annotations import Annotated, part_names

from ..losses import masked_mean
from ..precision import fast_products
from .network import PartNetwork, hypercolumns
from .pairing import pairable
from .views import View, can_mirror, mirrored, render

MARGIN, LONE_MARGIN = 0.3, 0.1
WEIGHTS = {"hinge": 1.0, "lone": 4.0, "logistic": 10.0}
PART_WEIGHT = 2.0  # Of a pixel within a disc, against one outside.
CACHE_BYTES = 4 << 30


def matching_losses(rows: Tensor, labels: Tensor, paired: Tensor) -> dict[str, Tensor]:
    """Over every two paired objects: (B, N, C) unit rows, and labels padded with -1."""
    first, second = paired.nonzero().T
    cosines = torch.einsum("anc,bmc->abnm", rows, rows)[first, second]
    own, others = labels[first][:, :, None], labels[second][:, None]
    real = (own >= 0) & (others >= 0)
    same, different = real & (own == others), real & (own != others)
    gaps = cosines[..., :, None] - cosines[..., None, :]
    triplets = same[..., :, None] & different[..., None, :]

    # Two parts that each lack a counterpart would choose each other, and pass the cross check.
    # So each should be nearer to some part that has one, which will not choose it back.
    lone, taken = ~same.any(2, keepdim=True), same.any(1, keepdim=True)
    excess = cosines - cosines.masked_fill(~taken, -1).amax(2, keepdim=True) + LONE_MARGIN
    strays = real & lone & ~taken & taken.any(2, keepdim=True)
    return {
        # Most triplets soon clear the margin, and would dilute the few that tell left from right.
        "hinge": masked_mean(MARGIN - gaps, triplets & (gaps < MARGIN)),
        "lone": masked_mean(F.relu(excess), strays),
    }


class PartRecipe:
    def __init__(
        self, network: PartNetwork, objects: Sequence[Annotated], side: int, views: int, seed: int
    ) -> None:
        """Each object has `views` altered crops, and as many of its mirror image if it has one."""
        self._network, self._side, self._views, self._seed = network, side, views, seed
        self._names, self._originals = part_names(objects), len(objects)
        self._objects = [*objects, *map(mirrored, objects if can_mirror(self._names) else ())]
        self._pairable = pairable(self._objects)
        self._anchors = np.flatnonzero(self._pairable.any(1))
        if not len(self._anchors):
            raise InputError("no two objects can be paired: they share too few parts or views")
        self._cache: dict[tuple[int, int], tuple[Tensor, View]] = {}
        self._cached_bytes = 0

    def losses(self, rng: np.random.Generator, pairs: int) -> dict[str, Tensor]:
        anchors = rng.choice(self._anchors, pairs)
        chosen = [*anchors, *(rng.choice(np.flatnonzero(self._pairable[a])) for a in anchors)]
        fixed, views = zip(
            *(self._view(int(i), int(rng.integers(self._views))) for i in chosen), strict=True
        )
        device = self._network.mean.device
        with fast_products(device):
            batch = torch.cat(fixed).to(device, torch.float32, memory_format=torch.channels_last)
            logits, maps = self._network(batch)

        masks = torch.from_numpy(np.stack([view.mask for view in views])).to(logits)
        xy = pad_sequence([torch.from_numpy(view.xy) for view in views], True).to(device)
        named = [torch.tensor([*map(self._names.index, view.names)]).long() for view in views]
        labels = pad_sequence(named, True, -1).to(device)
        paired = torch.from_numpy(self._pairable[np.ix_(chosen, chosen)]).to(device)
        return {
            **matching_losses(hypercolumns(maps, xy), labels, paired),
            "logistic": F.binary_cross_entropy_with_logits(
                logits, masks, pos_weight=logits.new_tensor(PART_WEIGHT)
            ),
        }

    @torch.no_grad()
    def _view(self, index: int, number: int) -> tuple[Tensor, View]:
        """A crop and the frozen stages' output for it, which is kept while there is room."""
        if (index, number) in self._cache:
            return self._cache[index, number]
        rng = np.random.default_rng([self._seed, index, number, 1])
        view = render(rng, self._objects[index], index >= self._originals, self._side)
        device = self._network.mean.device
        with fast_products(device):
            fixed = self._network.fixed_features(torch.from_numpy(view.picture)[None].to(device))
        entry = fixed.to("cpu", torch.bfloat16), view._replace(picture=np.empty(0))
        if self._cached_bytes < CACHE_BYTES:
            self._cache[index, number] = entry
            self._cached_bytes += entry[0].nbytes + view.mask.nbytes
        return entry
