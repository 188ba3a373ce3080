"""Cases for the matcher and for verified matches."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch

from cvlearnedkp import create_detector, create_matcher, match_images

from ..methods import root_sift
from ..pairs import Array
from . import with_sift
from .cases import FULL_HD, VGA, Call, Case, Inputs, label

ROWS = 200, 2048, 20_000
RADIUS = 330


def _cases(a: Array, b: Array) -> Iterator[Case]:
    flann = cv2.FlannBasedMatcher({"algorithm": 1, "trees": 5}, {"checks": 50})
    # PyTorch is given unit rows, so that a product is enough, and makes no DMatch objects.
    unit_a, unit_b = (torch.nn.functional.normalize(torch.from_numpy(rows)) for rows in (a, b))
    others: dict[str, Call] = {
        "FLANN": lambda: flann.knnMatch(a, b, k=2),
        "PyTorch": lambda: (unit_a @ unit_b.T).topk(2),
    }

    def case(name: str, call: Callable[[Any], object], more: bool = False, **options: Any) -> Case:
        brute = cv2.BFMatcher(crossCheck=options.get("crossCheck", False))
        rivals: dict[str, Call] = {"BFMatcher": partial(call, brute), **(others if more else {})}
        return Case(f"{name}, {len(a)} rows", partial(call, create_matcher(**options)), rivals)

    def stored(matcher: Any) -> object:
        matcher.clear()
        matcher.add(np.array_split(b, 4))
        matcher.train()
        return matcher.knnMatch(a, k=2)

    root_a, root_b = root_sift(a), root_sift(b)
    yield case("`knnMatch`", lambda m: m.knnMatch(a, b, k=2), True)
    yield case("`knnMatch`, fractional", lambda m: m.knnMatch(root_a, root_b, k=2), True)
    if len(a) > ROWS[1]:
        return
    mask = (np.random.default_rng(0).random((len(a), len(b))) < 0.5).astype(np.uint8)
    yield case("`knnMatch`, `scales=2`", lambda m: m.knnMatch(a, b, k=2), True, scales=2)
    yield case("`knnMatch`, mask", lambda m: m.knnMatch(a, b, k=2, mask=mask))
    yield case("`add`, `train` and `knnMatch`", stored)
    yield case("`match`", lambda m: m.match(a, b))
    yield case("`match`, `crossCheck`", lambda m: m.match(a, b), crossCheck=True)
    yield case("`radiusMatch`", lambda m: m.radiusMatch(a, b, RADIUS))
    each = {"BFMatcher": lambda: [cv2.BFMatcher().match(a, b) for _ in range(8)]}
    pairs = partial(create_matcher().match_pairs, [(a, b)] * 8)
    yield Case(f"`match_pairs`, 8 of {len(a)} rows", pairs, each)


def matchers(inputs: Inputs) -> Iterator[Case]:
    size = (3000, 2000) if inputs.fits((3000, 2000)) else VGA
    detector = create_detector(max(ROWS))
    a, b = (detector.detectAndCompute(view, None)[1] for view in inputs.views(size, 2))
    for rows in ROWS:
        if rows <= min(len(a), len(b)):
            yield from _cases(a[:rows], b[:rows])
    for size in filter(inputs.fits, ((160, 120), VGA, FULL_HD)):
        views = inputs.views(size, 2)
        rivals = {"SIFT": partial(with_sift.ratio_matches, *views)}
        yield Case(f"`match_images`, {label(size)}", partial(match_images, *views), rivals)
