"""Past each limit, the refusal comes before the memory and time are spent."""

import struct
import zlib

import numpy as np
import pytest
from children import run_python
from scenes import view

from cvlearnedkp import InputError, create_detector, create_stitcher, pipeline
from cvlearnedkp.panorama import compositing

# After the imports, 1.5 GB more of address space and 20 s of processor time.
CAPPED = """
import resource, sys, cv2, numpy as np, cvlearnedkp
from cvlearnedkp import *
from cvlearnedkp.cli import main
cv2.setNumThreads(2)
used = int(open('/proc/self/statm').read().split()[0]) * 4096
resource.setrlimit(resource.RLIMIT_AS, [used + 1_500_000_000] * 2)
resource.setrlimit(resource.RLIMIT_CPU, [20, 20])
blank = lambda *shape, dtype='u1': np.broadcast_to(np.zeros((), dtype), shape)
"""
CALLS = {
    "pixels": "create_detector().detect(blank(40_000, 40_000, 3, dtype='f8'))",
    "side": "match_images(blank(2, 50_000_000), blank(9, 9))",
    "parts": "create_part_detector().detect(blank(40_000, 40_000, 3))",
    "keypoints": "create_detector().compute(blank(9, 9), [cv2.KeyPoint()] * 10_000_001)",
    "rows": "create_matcher().match(blank(10**9, 128), blank(9, 128))",
    "neighbours": "create_matcher().knnMatch(blank(10**5, 8), blank(10**5, 8), k=10**5)",
    "radius": "create_matcher().radiusMatch(blank(10**5, 8), blank(10**5, 8), 1.0)",
    "frames": "create_stitcher().stitch([blank(9000, 9000)] * 100_000)",
}


@pytest.mark.parametrize("name", CALLS)
def test_calls_past_a_limit_are_refused_under_a_cap(name):
    last = run_python(CAPPED + CALLS[name]).stderr.splitlines()[-1]
    assert "InputError" in last and "over the limit" in last


def test_a_small_file_of_a_gigapixel_is_refused_under_a_cap(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 32_000, 32_000, 16, 2, 0, 0, 0))
    pixels = chunk(b"IDAT" + zlib.compress(bytes(10**6)))
    (path := tmp_path / "a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND")
    )
    result = run_python(CAPPED + "sys.exit(main(sys.argv[1:]))", "match", path, path)
    assert result.returncode == 2 and "32000x32000, over the limit" in result.stderr


def test_too_many_keypoints_are_refused_before_they_are_described(image, monkeypatch):
    monkeypatch.setattr(pipeline, "MAX_KEYPOINTS", 100)
    with pytest.raises(InputError, match=r"lower nfeatures.*limit of 100"):
        create_detector(0).extract(image)
    assert len(create_detector(100).extract(image)) == 100


def test_too_large_a_canvas_is_refused_before_it_is_drawn(monkeypatch):
    monkeypatch.setattr(compositing, "MAX_CANVAS_PIXELS", 100_000)
    stitcher = create_stitcher()
    assert stitcher.stitch([view(-150), view(-120)])[1] is None and "limit" in stitcher.failure


def test_the_longest_side_is_taken(image):
    strip = np.tile(image[100:124, :, 0], (1, 2500))
    assert strip.shape[1] == 1_000_000 and len(create_detector().extract(strip)) == 2048
