"""Match scikit-image's stereo pair, with one photo turned and dimmed: demo.py OUTPUT."""

import sys
import tempfile

import cv2
from skimage import data

from cvlearnedkp.cli import main

left, right = (cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR) for rgb in data.stereo_motorcycle()[:2])
turn = cv2.getRotationMatrix2D((370, 250), 125, 0.8)
turn[0, 2] -= 70
right = cv2.convertScaleAbs(
    cv2.warpAffine(right, turn, (600, 500), flags=cv2.INTER_CUBIC), alpha=0.55
)

with tempfile.TemporaryDirectory() as folder:
    cv2.imwrite(f"{folder}/left.png", left)
    cv2.imwrite(f"{folder}/right.png", right)
    sys.exit(main(["match", f"{folder}/left.png", f"{folder}/right.png", "-o", sys.argv[1]]))
