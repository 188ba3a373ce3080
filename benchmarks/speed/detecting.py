"""Cases for the detector."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from operator import methodcaller
from typing import Any

import cv2
import numpy as np

from cvlearnedkp import MultiScale, _kernels, create_detector, create_part_detector
from cvlearnedkp.model_file import shipped_models

from ..methods import ONNX, create_method
from ..pairs import Array
from .cases import FULL_HD, HUGE, NINE_MP, VGA, Call, Case, Inputs, Size, bound, label

SIZES = (64, 64), (321, 243), VGA, (1001, 751), FULL_HD, NINE_MP, HUGE
BUDGET = 2048


def _whole(
    inputs: Inputs,
    size: Size,
    budget: int,
    learned: list[str],
    threads: int = 2,
    model: str = "fast",
) -> Iterator[Case]:
    if inputs.fits(size):
        image = inputs.image(size)
        rivals = {name: create_method(name, budget, inputs.weights) for name in ["SIFT", *learned]}
        changes = [f"`{model}`"] * (model != "fast") + ["one thread"] * (threads == 1)
        changes += [f"{budget or 'all'} keypoints"] * (budget != BUDGET)
        name = ", ".join(["`detectAndCompute`", label(size), *changes])
        yield Case(
            name, partial(create_method(model, budget), image), bound(rivals, image), threads
        )


def sizes(inputs: Inputs) -> Iterator[Case]:
    both_ways = [name + way for name in inputs.rivals for way in ("", ONNX)]
    for size in SIZES:
        # The learned rivals need over 10 GB there.
        yield from _whole(inputs, size, BUDGET, [] if size == HUGE else both_ways)
    for size in (64, 64), VGA, FULL_HD:
        yield from _whole(inputs, size, BUDGET, both_ways, threads=1)
    for size, budget in itertools.product((VGA, FULL_HD), (200, 20_000, 0)):
        yield from _whole(inputs, size, budget, inputs.rivals if budget else [])
    yield from _whole(inputs, NINE_MP, 0, [])
    for size in VGA, FULL_HD:
        yield from _held_to_avx2(_whole(inputs, size, BUDGET, both_ways))

    images = [inputs.image((500 + 37 * step, 560 - 19 * step)) for step in range(9)]
    methods = {
        n: create_method(n, BUDGET, inputs.weights) for n in ["fast", "SIFT", *inputs.rivals]
    }
    calls = bound({name: partial(_each, method) for name, method in methods.items()}, images)
    yield Case("`detectAndCompute`, 9 images of changing size", calls.pop("fast"), calls)


def _held_to_avx2(cases: Iterator[Case]) -> Iterator[Case]:
    """None, unless this CPU has more to offer."""
    if "avx512" in _kernels.supported_isas():
        for case in cases:
            yield Case(f"{case.name}, ours held to AVX2", partial(_in_avx2, case.ours), case.rivals)


def _in_avx2(call: Call) -> None:
    _kernels.use_isa("avx2")
    call()
    _kernels.use_isa("avx512")


def _each(call: Callable[[Array], object], images: list[Array]) -> list[object]:
    return list(map(call, images))


def models(inputs: Inputs) -> Iterator[Case]:
    for model, size in itertools.product(shipped_models(), (VGA, FULL_HD)):
        if model != "fast":
            yield from _whole(inputs, size, BUDGET, [], model=model)
    others = (64, 64), (321, 243), (1280, 960), NINE_MP
    for size in others:
        yield from _whole(inputs, size, BUDGET, [], model="accurate")
    for size in VGA, FULL_HD, *others:
        yield from _held_to_avx2(_whole(inputs, size, BUDGET, [], model="accurate"))
    image, parts = inputs.image(VGA), create_part_detector()
    methods = {name: create_method(name, BUDGET) for name in ("SIFT", "fast")}
    upright = partial(create_detector(BUDGET, upright=True).detectAndCompute, image)
    yield Case(f"`detectAndCompute`, {label(VGA)}, upright", upright, bound(methods, image))
    yield Case("Parts in one box", partial(parts.detectAndCompute, image, boxes=(0, 0, *VGA)), {})


def interfaces(inputs: Inputs) -> Iterator[Case]:
    ours, sift = create_detector(BUDGET), cv2.SIFT.create(BUDGET)

    def beside_sift(name: str, call: Callable[[Any], object]) -> Case:
        return Case(name, partial(call, ours), {"SIFT": partial(call, sift)})

    def at(size: Size) -> Iterator[Case]:
        image, where = inputs.image(size), label(size)
        mask = np.zeros(image.shape[:2], np.uint8)
        mask[: size[1] // 2, size[0] // 2 :] = 255
        yield beside_sift(f"`detect`, {where}", lambda d: d.detect(image))
        yield beside_sift(
            f"`detectAndCompute`, {where}, mask", lambda d: d.detectAndCompute(image, mask)
        )
        for count in (10, 10_000):
            rows = np.random.default_rng(0).uniform((0, 0, 3, 0), (*size, 20, 360), (count, 4))
            points = [cv2.KeyPoint(*row) for row in rows.tolist()]
            yield beside_sift(
                f"`compute`, {where}, {count} keypoints", methodcaller("compute", image, points)
            )

    for size in filter(inputs.fits, ((64, 64), VGA, NINE_MP)):
        yield from at(size)
    batch = inputs.views(VGA, 8)
    with_sift = partial(_each, create_method("SIFT", BUDGET))
    yield Case(
        f"`extract`, {label(VGA)}",
        partial(ours.extract, batch[0]),
        {"SIFT": partial(with_sift, batch[:1])},
    )
    yield Case(
        f"`extract`, 8 of {label(VGA)}",
        partial(ours.extract, batch),
        {"SIFT": partial(with_sift, batch)},
    )
    yield beside_sift(
        f"`MultiScale`, {label(VGA)}", lambda d: MultiScale(d).detectAndCompute(batch[0])
    )
