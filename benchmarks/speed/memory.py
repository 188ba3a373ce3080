"""The peak memory of whole processes, on Linux."""

import subprocess
import sys

from cvlearnedkp.files import write_image

from .cases import HUGE, NINE_MP, VGA, Inputs, label

_DETECTORS = {
    "`fast`": "import cvlearnedkp; detector = cvlearnedkp.create_detector()",
    "`accurate`": "import cvlearnedkp; detector = cvlearnedkp.create_detector(model='accurate')",
    "SIFT": "detector = cv2.SIFT.create(2048)",
}
_MATCHING = """import cvlearnedkp, numpy
a, b = numpy.random.default_rng(0).integers(256, size=(2, 50_000, 128), dtype="u1").astype("f4")
cvlearnedkp.create_matcher().knnMatch(a, b, k=2)"""


def _peak_megabytes(code: str, *arguments: object) -> int:
    # getrusage would report the peak of this process, which a child inherits.
    report = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    command = [sys.executable, "-c", f"import sys, cv2\n{code}\n{report}", *map(str, arguments)]
    return round(int(subprocess.check_output(command)) * 1024 / 1e6)


def peaks(inputs: Inputs) -> dict[str, dict[str, int]]:
    table: dict[str, dict[str, int]] = {name: {} for name in _DETECTORS}
    work = "detector.detectAndCompute(cv2.imread(sys.argv[1]), None)"
    for size in filter(inputs.fits, (VGA, NINE_MP, HUGE)):
        write_image(path := inputs.folder / "photo.jpg", inputs.image(size))
        for name, setup in _DETECTORS.items():
            table[name][label(size)] = _peak_megabytes(f"{setup}\n{work}", path)
    if inputs.fits(NINE_MP):
        table["`knnMatch`"] = {"50,000 rows": _peak_megabytes(_MATCHING)}
    return table
