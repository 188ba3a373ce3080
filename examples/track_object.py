"""Follow a flat object through a video: track_object.py OBJECT_PHOTO VIDEO OUTPUT.avi."""

import sys

import cv2
import numpy as np

import cvlearnedkp

photo, video = cv2.imread(sys.argv[1]), cv2.VideoCapture(sys.argv[2])
if photo is None or not video.isOpened():
    sys.exit("cannot read the photo or the video")

detector = cvlearnedkp.create_detector()
target = detector.extract(photo)
height, width = photo.shape[:2]
corners = np.array([[[0.0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]])

size = int(video.get(cv2.CAP_PROP_FRAME_WIDTH)), int(video.get(cv2.CAP_PROP_FRAME_HEIGHT))
rate = video.get(cv2.CAP_PROP_FPS) or 25
output = cv2.VideoWriter(sys.argv[3], cv2.VideoWriter.fourcc(*"MJPG"), rate, size)

while video.grab():
    frame = video.retrieve()[1]
    seen = detector.extract(frame)
    query, train, _ = cvlearnedkp.match_features(target, seen)
    homography = None
    if len(query) >= 15:
        homography = cv2.findHomography(target.xy[query], seen.xy[train], cv2.USAC_MAGSAC, 3)[0]
    if homography is None:
        print("lost")
    else:
        outline = cv2.perspectiveTransform(corners, homography)
        print(*outline.round(1).ravel())
        cv2.polylines(frame, [outline.astype(np.int32)], True, (0, 255, 0), 2, cv2.LINE_AA)
    output.write(frame)
output.release()
