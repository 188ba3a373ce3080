"""The same answer from every thread and process."""

import copy
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

from cvlearnedkp import InputError, MultiScale, create_detector, create_matcher


def assert_same(found, wanted):
    for each, other in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(each.xy, other.xy)
        np.testing.assert_array_equal(each.descriptors, other.descriptors)


def test_thread_count_changes_nothing(detector, image, set_threads):
    wanted = detector.extract([image])
    set_threads(1)
    assert_same(detector.extract([image]), wanted)


def test_threads_share_a_detector(detector, image):
    images = [image[step * 7 :, step * 11 :] for step in range(12)]
    with ThreadPoolExecutor(4) as threads:
        assert_same(threads.map(detector.extract, images), detector.extract(images))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_after_use_in_the_parent(detector, image, method):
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


def run_python(code, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"} | variables
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120, env=environment
    )


def test_ordinary_use_loads_no_pytorch_and_a_forked_child_exits():
    result = run_python(
        "import os, sys, numpy, cvlearnedkp\n"
        "image = numpy.random.default_rng(0).integers(256, size=(400, 400), dtype='u1')\n"
        "cvlearnedkp.match_images(image, image)\n"
        "child = os.fork()\n"
        "cvlearnedkp.match_images(image, image)\n"
        "if child: print('torch' in sys.modules, os.waitpid(child, 0)[1])"
    )
    assert result.stdout == "False 0\n"


def test_onnx_runtime_starts_no_telemetry(tmp_path):
    # Its telemetry begins by storing an identifier in the cache folder.
    code = "import cvlearnedkp; print(cvlearnedkp.create_detector().descriptorSize())"
    assert run_python(code, HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path)).stdout == "128\n"
    assert not list(tmp_path.iterdir())


def test_without_opencv_the_error_gives_the_command():
    result = run_python("import sys; sys.modules['cv2'] = None; import cvlearnedkp")
    assert "pip install --force-reinstall opencv-contrib-python-headless" in result.stderr
