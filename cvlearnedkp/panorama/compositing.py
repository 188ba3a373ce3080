"""From placed frames to one picture: exposure, seams and blending by `cv2.detail`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..limits import MAX_CANVAS_PIXELS
from ..progress import Progress
from ..threads import map_in_order
from .cameras import Camera
from .links import Array
from .warping import (
    Box,
    CanvasError,
    Piece,
    pieces_of,
    resampled,
    resize_matrix,
    scaled,
    scaled_size,
)

LONGEST_PIECE = 32_766  # OpenCV's remap goes no further.
MOST_STRETCH = 15  # Canvas pixels under the frames for each pixel of theirs.


@dataclass(frozen=True)
class Compositor:
    projection: str
    scale: float  # Of the frames in the panorama.
    seam_scale: float  # Of the frames while exposure and seams are found.
    interpolation: int
    progress: Progress

    def compose(self, frames: Sequence[Array], cameras: Sequence[Camera]) -> tuple[Array, Array]:
        """The panorama, and the mask of its filled pixels. `cameras` are for the full frames."""
        self.progress("finding seams", 0, 1)
        pieces, bounds = self._lay_out(frames, cameras)
        share = min(1, self.seam_scale / self.scale)

        def reduced(piece: Piece) -> tuple[tuple[int, int], Array, Array]:
            return piece.warp_reduced(scaled(frames[piece.frame], self.scale * share), share)

        corners, images, masks = map(list, zip(*map_in_order(reduced, pieces), strict=True))
        exposure = cv2.detail.BlocksGainCompensator()
        exposure.feed(corners, images, masks)
        evened = [
            exposure.apply(i, corners[i], images[i], masks[i]).astype(np.float32)
            for i in range(len(pieces))
        ]
        seams = cv2.detail.GraphCutSeamFinder("COST_COLOR").find(evened, corners, masks)  # type: ignore[arg-type]

        def warped(index: int) -> tuple[Array, Array, tuple[int, int]]:
            piece = pieces[index]
            corner, size = piece.box[:2], piece.box[2:]
            pixels, mask = piece.warp(scaled(frames[piece.frame], self.scale), self.interpolation)
            pixels = exposure.apply(index, corner, pixels, mask)
            seam = cv2.dilate(seams[index].get(), np.ones((3, 3), np.uint8))
            seam = resampled(seam, np.multiply(corner, share) - corners[index], share, size)
            return pixels.astype(np.int16), seam & mask, corner

        # The widest band spans about a thirtieth of a frame, however large the frames are.
        blender = cv2.detail.MultiBandBlender(0, max(1, round(math.log2(max(pieces[0].size))) - 5))
        blender.prepare(bounds)
        for index, ready in enumerate(map_in_order(warped, range(len(pieces)), ahead=1)):
            self.progress("blending", index, len(pieces))
            blender.feed(*ready)
        blended, filled = blender.blend(None, None)  # type: ignore[call-overload]
        x, y, width, height = cv2.boundingRect(filled)
        tight = np.s_[y : y + height, x : x + width]
        return blended[tight].clip(0, 255, out=blended[tight]).astype(np.uint8), filled[tight]

    def _lay_out(
        self, frames: Sequence[Array], cameras: Sequence[Camera]
    ) -> tuple[list[Piece], Box]:
        """The pieces and the canvas's box. Raises CanvasError rather than give a giant one."""
        radius = self.scale * float(np.median([np.hypot(*K[:2, 0]) for K, _ in cameras]))
        pieces, pixels = [], 0
        for index, (frame, (K, R)) in enumerate(zip(frames, cameras, strict=True)):
            size = scaled_size(frame, self.scale)
            camera = Camera(resize_matrix(frame.shape[1::-1], size) @ K, R)
            pieces += pieces_of(index, size, camera, self.projection, radius)
            pixels += size[0] * size[1]
        if not pieces:
            raise CanvasError("the frames are too small to draw; raise the compositing resolution")
        boxes = np.array([piece.box for piece in pieces])
        if boxes[:, 2:].prod(1).sum() > MOST_STRETCH * pixels:
            raise CanvasError.too_wide(self.projection)
        x, y = boxes[:, :2].min(0).tolist()
        width, height = ((boxes[:, :2] + boxes[:, 2:]).max(0) - (x, y)).tolist()
        longest = max(boxes[:, 2:].max(), *(max(piece.size) for piece in pieces))
        if width * height > MAX_CANVAS_PIXELS or longest > LONGEST_PIECE:
            raise CanvasError(
                f"the panorama would be {width}x{height}, over the limit of "
                f"{MAX_CANVAS_PIXELS // 10**6} megapixels and {LONGEST_PIECE} pixels across one "
                "frame; lower the compositing resolution"
            )
        return pieces, (x, y, width, height)
