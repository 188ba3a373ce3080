"""ALIKED (Zhao et al., BSD-3) as a teacher: it learned from real 3-D scenes, which warps lack."""

import hashlib
import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from kornia.feature import ALIKED
from numpy.typing import NDArray

from cvlearnedkp.errors import InputError
from cvlearnedkp.files import read_bytes

VARIANT = "aliked-n16rot"
PIXELS_PER_LABEL = 160


def read_weights(path: Path) -> Any:
    return torch.load(io.BytesIO(read_bytes(path)), map_location="cpu", weights_only=True)


def load_aliked(weights: Path | None, keypoints: int) -> ALIKED:
    """ALIKED from a weight file, or from its authors' release when `weights` is None."""
    if weights is None:
        return ALIKED.from_pretrained(VARIANT, keypoints, detection_threshold=0.0)
    model = ALIKED(VARIANT, keypoints, detection_threshold=0.0)
    try:
        model.load_state_dict(read_weights(weights))
    except (RuntimeError, EOFError, pickle.UnpicklingError, LookupError, TypeError) as error:
        raise InputError(f"{weights} does not hold the weights of ALIKED's {VARIANT}") from error
    return model.eval()


class Teacher:
    def __init__(self, weights: Path | None, device: torch.device) -> None:
        self._model = load_aliked(weights, keypoints=2048).to(device)
        self._device = device
        digest = hashlib.sha256()
        for tensor in self._model.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        self.identity = digest.hexdigest()[:8]

    @torch.inference_mode()
    def label(self, bgr: NDArray[np.uint8]) -> tuple[NDArray[np.float32], NDArray[np.float16]]:
        """The strongest keypoints in pixels, and their unit-length upright descriptors."""
        rgb = torch.from_numpy(bgr).to(self._device).flip(-1).permute(2, 0, 1) / 255
        found = self._model(rgb[None])[0]
        count = bgr.shape[0] * bgr.shape[1] // PIXELS_PER_LABEL
        best = found.keypoint_scores.argsort(descending=True)[:count]
        return found.keypoints[best].cpu().numpy(), found.descriptors[best].half().cpu().numpy()
