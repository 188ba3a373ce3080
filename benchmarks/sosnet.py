"""SOSNet (Tian et al.) on patches around SIFT's keypoints."""

from typing import Any

import cv2
import numpy as np
import torch
from kornia import feature

from cvlearnedkp import InputError
from cvlearnedkp.keypoints import keypoint_geometry

from .methods import Method
from .pairs import Array

PATCH_RADIUS = 6  # In keypoint sizes, as is usual for learned descriptors on SIFT's keypoints.


def download_sosnet() -> torch.nn.Module:
    try:
        return feature.SOSNet(pretrained=True)
    except (OSError, RuntimeError) as error:
        raise InputError(f"kornia could not download SOSNet's weights: {error}") from error


def patch_method(network: torch.nn.Module, keypoints: int, scales: tuple[int, ...]) -> Method:
    sift, descriptor = cv2.SIFT.create(keypoints), feature.LAFDescriptor(network.eval(), 32)

    @torch.inference_mode()
    def run(image: Array) -> tuple[Any, Any]:
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        found = sift.detect(grey)
        xy, size, angle = (torch.from_numpy(each)[None] for each in keypoint_geometry(found))
        pixels, blocks = torch.from_numpy(grey)[None, None] / 255, []
        for scale in scales:
            radius = PATCH_RADIUS * scale * size[..., None, None]
            # kornia's angles run anticlockwise.
            frames = feature.laf_from_center_scale_ori(xy, radius, -angle[..., None])
            blocks.append(descriptor(pixels, frames)[0].numpy())
        return found, np.hstack(blocks)

    return run
