"""The same answer from every thread and process."""

import copy
import multiprocessing
import os
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from children import run_python

from cvlearnedkp import InputError, MultiScale, create_detector, create_matcher, pipeline, workspace
from cvlearnedkp.threads import thread_count


def assert_same(found, wanted):
    for each, other in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(each.xy, other.xy)
        np.testing.assert_array_equal(each.descriptors, other.descriptors)


@pytest.mark.parametrize("model", ["fast", "rank"])
@pytest.mark.parametrize("count", [1, 3, 16])
def test_thread_count_changes_nothing(image, set_threads, monkeypatch, model, count):
    # The few keypoints of a small image are shared out in smaller blocks.
    detector, images = create_detector(model=model), [image, image[100:180, 200:290]]
    wanted = detector.extract(images)
    assert 16 < len(wanted[1]) < 200
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: count)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(count))
    set_threads(count)
    assert_same(detector.extract(images), wanted)


def test_the_thread_count_is_taken_afresh_after_a_call_that_fails(
    detector, image, set_threads, monkeypatch
):
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: 4)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(4))
    monkeypatch.setattr(pipeline, "MAX_KEYPOINTS", 10)
    set_threads(3)
    with pytest.raises(InputError, match="over the limit"):
        detector.extract(image)
    set_threads(2)
    assert thread_count() == 2


def test_threads_share_a_detector(detector, image):
    images = [image[step * 7 :, step * 11 :] for step in range(12)]
    with ThreadPoolExecutor(4) as threads:
        assert_same(threads.map(detector.extract, images), detector.extract(images))


@pytest.mark.parametrize("model", ["fast", "rank"])
@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
@pytest.mark.filterwarnings("ignore:.*is multi-threaded, use of fork")
def test_workers_after_use_in_the_parent(image, method, model):
    detector = create_detector(model=model)
    wanted = detector.extract([image])
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as workers:
        assert_same(workers.submit(detector.extract, [image]).result(120), wanted)
        with pytest.raises(InputError, match="imread"):
            workers.submit(detector.extract, None).result(120)


def test_copies_keep_their_settings(image):
    detector = create_detector(40, upright=True)
    for twin in (pickle.loads(pickle.dumps(detector)), copy.deepcopy(detector)):
        assert_same(twin.extract([image]), detector.extract([image]))
    assert copy.deepcopy(create_matcher(crossCheck=True)).crossCheck
    assert pickle.loads(pickle.dumps(MultiScale(detector))).descriptorSize() == 256


def test_ordinary_use_loads_no_runtime_and_a_forked_child_exits():
    result = run_python(
        "import os, sys, numpy, cvlearnedkp\n"
        "image = numpy.random.default_rng(0).integers(256, size=(400, 400), dtype='u1')\n"
        "cvlearnedkp.match_images(image, image)\n"
        "child = os.fork()\n"
        "cvlearnedkp.match_images(image, image)\n"
        "if child: print({'torch', 'onnxruntime'} & {*sys.modules}, os.waitpid(child, 0)[1])"
    )
    assert result.stdout == "set() 0\n"


def test_onnx_runtime_starts_no_telemetry(tmp_path):
    # Its telemetry begins by storing an identifier in the cache folder.
    code = "import cvlearnedkp; print(cvlearnedkp.create_detector(model='rank').descriptorSize())"
    assert run_python(code, HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path)).stdout == "128\n"
    assert not list(tmp_path.iterdir())


def test_without_opencv_the_error_gives_the_command():
    result = run_python("import sys; sys.modules['cv2'] = None; import cvlearnedkp")
    assert "pip install --force-reinstall opencv-contrib-python-headless" in result.stderr


NOISE = "import os, time, cv2, numpy, cvlearnedkp\nrng = numpy.random.default_rng(0)\n"
NOISE += "image = cv2.blur(rng.integers(256, size=(500, 500), dtype='u1'), (3, 3))\n"


@pytest.mark.parametrize(
    ("limit", "more"),
    [
        ("cv2.setNumThreads(1)", 0),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", 0),
        ("cv2.setNumThreads(2)", min(1, len(os.sched_getaffinity(0)) - 1)),
    ],
)
def test_threads_follow_opencv_and_the_affinity_and_then_sleep(limit, more):
    result = run_python(
        f"{NOISE}cv2.getNumberOfCPUs()\n{limit}\n"
        "threads = lambda: {*os.listdir('/proc/self/task')}\n"
        "before = threads()\n"
        "cvlearnedkp.match_images(image, image)\n"
        "time.sleep(0.2)\n"
        "print(*(open(f'/proc/self/task/{t}/stat').read().split()[2] for t in threads() - before))"
    )
    assert result.stdout.split() == ["S"] * more


def test_memory_levels_off_over_10000_calls_of_varying_size():
    result = run_python(
        f"{NOISE}detector = cvlearnedkp.create_detector(99)\n"
        "for call in range(1, 10_001):\n"
        "    height, width = rng.integers(1, 500 if call % 20 == 0 else 130, 2)\n"
        "    keypoints, rows = detector.detectAndCompute(image[:height, :width], None)\n"
        "    cvlearnedkp.create_matcher().knnMatch(rows, rows, k=2)\n"
        "    if call % 2000 == 0: print(open('/proc/self/statm').read().split()[1])"
    )
    first, *_, last = (int(pages) * 4096 for pages in result.stdout.split())
    assert last - first < 8e6


def test_a_thread_keeps_a_bounded_amount_of_scratch():
    for index in range(40):
        workspace.scratch(f"buffer {index}", 3 << 20)
    assert sum(each.nbytes for each, _ in workspace._buffers.by_name.values()) <= 150e6


def test_scratch_has_the_shape_asked_for_and_reuses_its_memory():
    shapes = (4, 6), (4, 6), (6, 4), (3,), (0,), (4, 6)
    arrays = [workspace.scratch("reused", *shape) for shape in shapes]
    assert tuple(each.shape for each in arrays) == shapes
    assert all(np.shares_memory(each, arrays[0]) for each in arrays if each.size)
    assert workspace.scratch("reused", 50, 6).shape == (50, 6)
