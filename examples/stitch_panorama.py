"""An ordinary stitching script with one line changed: stitch_panorama.py OUTPUT PHOTO..."""

import sys

import cv2

import cvlearnedkp

output, *paths = sys.argv[1:]
stitcher = cvlearnedkp.create_stitcher(cv2.Stitcher_PANORAMA)  # Was: cv2.Stitcher_create(...)
status, panorama = stitcher.stitch([cv2.imread(path) for path in paths])  # type: ignore[misc]
if status != cv2.Stitcher_OK:
    sys.exit(f"no panorama: {stitcher.failure}")

print(f"used {len(stitcher.component())} of {len(paths)} photos")
cv2.imwrite(output, panorama)
