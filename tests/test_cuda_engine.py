"""`device="cuda"` agrees with the CPU. Without a GPU its code runs on CPU tensors."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
from scenes import turned, view, write_images

from cvlearnedkp import (
    InputError,
    _kernels,
    create_detector,
    create_matcher,
    create_stitcher,
    engine,
    match_images,
    peaks,
)
from cvlearnedkp.cli import main

torch = pytest.importorskip("torch")
from cvlearnedkp.cuda import replay, transfer  # noqa: E402
from cvlearnedkp.cuda.torch_engine import TorchEngine  # noqa: E402
from cvlearnedkp.cuda.torch_graph import TorchGraph  # noqa: E402


class Rerun:
    """Stands for a CUDA graph: it keeps the first work, and refuses what a capture would."""

    def __init__(self, work, examples):
        self.work = work

    def __call__(self, inputs):
        with NoReadsFromTheDevice():
            return self.work(*inputs)


class NoReadsFromTheDevice(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        waits = {"item", "tolist", "cpu", "nonzero", "tensor", "__int__", "__float__", "__bool__"}
        assert function.__name__ not in waits
        return function(*args, **(kwargs or {}))


@pytest.fixture(params=["cpu kernels", "serial", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request, monkeypatch, in_floats):
    """Makes "cuda" usable, and gives the device that its tensors are on."""
    if request.param == "gpu":
        return "cuda"
    stand_in = TorchEngine("cpu", _kernels.Queue.serial() if request.param == "serial" else 2)
    stand_in.replays = replay.ReplayCache(Rerun)
    monkeypatch.setattr(engine, "_cuda_engine", lambda name: stand_in)
    return "cpu"


def assert_agrees(found, wanted):
    """Rounding, which is coarser on a GPU, may swap keypoints of nearly equal score or angle."""
    assert len(found) == pytest.approx(len(wanted), rel=0.02)
    if not len(wanted):
        return
    ours, theirs = (torch.tensor(np.c_[f.xy, f.size], dtype=float) for f in (found, wanted))
    distance, twin = (each.numpy() for each in torch.cdist(theirs, ours).min(1))
    same = (distance < 0.05) & ((found.descriptors[twin] * wanted.descriptors).sum(1) > 0.999)
    same &= np.abs(found.score[twin] - wanted.score) < 0.01
    assert same.mean() > 0.97


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"nfeatures": 0},
        {"nfeatures": 99, "upright": True},
        {"nfeatures": 200, "model": "accurate"},
    ],
)
def test_mixed_batches_agree_with_the_cpu(device, image, settings):
    mask = np.zeros((300, 400), bool)
    mask[50:, 130:] = True
    images = [image, image[:131, :77], image[::-1], image * 0, image[:3, :2], image]
    masks = [None] * 5 + [mask]
    wanted = create_detector(**settings).extract(images, masks)
    detector = create_detector(**settings, device="cuda")
    for _ in range(replay.CALLS_BEFORE_CAPTURE + 1):
        for found, expected in zip(detector.extract(images, masks), wanted, strict=True):
            assert_agrees(found, expected)


def test_replays_read_new_images_and_keep_old_results(device, image, detector):
    images = [np.roll(image, 37 * step, 1) for step in range(6)]
    with ThreadPoolExecutor(2) as threads:
        results = list(threads.map(create_detector(device="cuda").extract, images))
    for found, wanted in zip(results, detector.extract(images), strict=True):
        assert_agrees(found, wanted)


def test_tensors_in_and_out(device, image):
    detector = create_detector(200, device="cuda")
    batch = torch.tensor(np.stack([image, image[::-1]]), device=device)
    mask = torch.ones(2, 300, 400, dtype=torch.bool, device=device)
    with torch.inference_mode(), torch.autocast(device):
        found = detector.extract(batch, mask, on_device=True)[1]
    assert (found.descriptors.device.type, found.descriptors.shape) == (device, (200, 128))
    on_host = type(found)(*(field.cpu().numpy() for field in vars(found).values()))
    assert_agrees(on_host, create_detector(200).extract(image[::-1]))
    grey, _ = engine.engine_for("cuda").prepare(batch[0], None)
    np.testing.assert_allclose(grey.cpu().int(), cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), atol=0)
    for bad, cause in [(batch[0] / 255, "uint8"), (batch[0].permute(2, 0, 1), "channels-first")]:
        with pytest.raises(InputError, match=cause):
            detector.extract(bad)


def test_one_upload_and_one_download(device, image, monkeypatch):
    transfers = []
    for name in ("upload", "download"):
        original = getattr(transfer, name)
        monkeypatch.setattr(transfer, name, lambda *a, f=original: transfers.append(f) or f(*a))
    masks = [np.ones((300, 400), np.uint8)] * 3
    assert len(create_detector(50, device="cuda").extract([image] * 3, masks)) == 3
    assert [each.__name__ for each in transfers] == ["upload", "download"]


def test_tiles_and_the_opencv_face(device, image, detector, monkeypatch):
    keypoints = [*detector.detect(image)[:40], *cv2.GFTTDetector_create(40).detect(image)]
    wanted = detector.compute(image, keypoints)[1]
    monkeypatch.setattr(TorchGraph, "most_pixels", 200**2)
    gpu = create_detector(100, device="cuda")
    assert np.median(np.linalg.norm(gpu.compute(image, keypoints)[1] - wanted, axis=1)) < 8
    assert len(gpu.detect(image)) == len(gpu.detectAndCompute(image, None)[1]) == 100
    assert gpu.compute(image, [])[0] == ()


def test_a_level_at_a_time_finds_the_same(device, image, detector, monkeypatch):
    wanted = detector.extract(image)
    monkeypatch.setattr(peaks, "MOST_PIXELS_AT_ONCE", 0)
    assert_agrees(create_detector(device="cuda").extract(image), wanted)


def test_a_format_1_model_runs(device, image):
    model = Path(__file__).parent / "stored/model-1.cvkp"
    found, wanted = (
        create_detector(8, model=model, device=d).extract(image) for d in ("cuda", "cpu")
    )
    np.testing.assert_allclose(found.xy, wanted.xy, atol=0.1)


@pytest.mark.parametrize("settings", [{}, {"scales": 2}, {"crossCheck": True}])
def test_the_matcher_equals_the_cpus(device, settings):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(256, size=(count, 128)).astype(np.float32) for count in (70, 301))
    mask = rng.binomial(1, 0.5, (70, 301)).astype(np.uint8)
    gpu, cpu = create_matcher(**settings, device="cuda"), create_matcher(**settings)
    for k in [1] if cpu.crossCheck else [1, 2, 30]:
        found, wanted = (
            [
                (m.queryIdx, m.trainIdx, m.distance)
                for row in each.knnMatch(a, b, k, mask)
                for m in row
            ]
            for each in (gpu, cpu)
        )
        assert found == wanted
    tensor = torch.tensor(b, device=device)
    np.testing.assert_equal(
        gpu.match_pairs([(a, tensor), (None, a), (tensor, a[:5]), (a, None)]),
        cpu.match_pairs([(a, b), (None, a), (b, a[:5]), (a, None)]),
    )


def test_tasks_and_commands(device, image, tmp_path):
    other, _ = turned(image, 80)
    found = match_images(image, other, detector=create_detector(device="cuda"))[2]
    assert len(found) == pytest.approx(len(match_images(image, other)[2]), rel=0.05)
    stitcher = create_stitcher(device="cuda")
    assert stitcher.stitch([view(-150), view(-120)])[0] == cv2.Stitcher_OK
    assert stitcher.cameras()[0].focal == pytest.approx(380, rel=0.02)
    paths = write_images(tmp_path, {"a.png": image, "b.png": other})
    assert main(["match", *map(str, paths), "--device", "cuda"]) == 0
    with pytest.raises(InputError, match="detector is on 'cpu'"):
        create_stitcher(detector=create_detector(), device="cuda")


def test_the_cache_of_graphs_is_bounded_and_does_not_thrash():
    captured = []
    cache = replay.ReplayCache(lambda work, inputs: captured.append(1) or Rerun(work, inputs))
    for size in [*range(200), *list(range(20)) * 30]:
        assert cache.run("key", lambda x: [x + 1], [torch.zeros(size)])[0].sum() == size
    assert len(captured) == len(cache._replays) == replay.MOST_GRAPHS
    assert len(cache._calls) <= replay.MOST_REMEMBERED


@pytest.mark.parametrize("create", [create_detector, create_matcher, create_stitcher])
def test_asking_for_cuda_without_it_says_what_is_missing(create, monkeypatch):
    engine._cuda_engine.cache_clear()
    monkeypatch.setattr(_kernels, "cuda_problem", lambda: "there is no NVIDIA driver")
    with pytest.raises(InputError, match="'cuda' cannot be used: there is no NVIDIA driver"):
        create(device="cuda")


@pytest.mark.gpu
def test_arrays_that_are_not_on_the_gpu_are_refused():
    degrees = torch.zeros(4, device="cuda")
    for logits in (np.zeros((4, 8), np.float32), torch.zeros(8, 4, device="cuda").T):
        with pytest.raises(ValueError, match="logits"):
            engine.engine_for("cuda").call(_kernels.histogram_degrees, logits, degrees)
