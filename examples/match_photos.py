"""An ordinary SIFT script with one line changed: match_photos.py A B OUTPUT."""

import sys

import cv2
import numpy as np

import cvlearnedkp

first, second = (cv2.imread(path) for path in sys.argv[1:3])
if first is None or second is None:
    sys.exit("cannot read the photos")

detector = cvlearnedkp.create_detector()  # Was: cv2.SIFT_create()
keypoints_a, descriptors_a = detector.detectAndCompute(first, None)
keypoints_b, descriptors_b = detector.detectAndCompute(second, None)

pairs = cv2.BFMatcher().knnMatch(descriptors_a, descriptors_b, k=2)
good = [best for best, runner_up in pairs if best.distance < 0.75 * runner_up.distance]
if len(good) < 10:
    sys.exit(f"only {len(good)} matches")

points_a = np.array([keypoints_a[match.queryIdx].pt for match in good])
points_b = np.array([keypoints_b[match.trainIdx].pt for match in good])
homography, inliers = cv2.findHomography(points_a, points_b, cv2.RANSAC, 3.0)
kept = [match for match, inlier in zip(good, inliers.ravel(), strict=True) if inlier]
print(f"{len(kept)} of {len(good)} matches fit the homography\n{homography}")

flags = cv2.DrawMatchesFlags_NOT_DRAW_SINGLE_POINTS
picture = cv2.drawMatches(first, keypoints_a, second, keypoints_b, kept, None, flags=flags)  # type: ignore[call-overload]
cv2.imwrite(sys.argv[3], picture)
