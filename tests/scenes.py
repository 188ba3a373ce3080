"""Test images with known geometry, made from the photos that scikit-image ships."""

from functools import cache

import cv2
import numpy as np
from skimage import data


@cache
def photo(name):
    pixels = data.stereo_motorcycle()[0] if name == "motorcycle" else getattr(data, name)()
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.ndim == 3 else cv2.COLOR_GRAY2BGR)
    bgr.flags.writeable = False
    return bgr


def turned(image, degrees, zoom=1.0):
    """The image turned clockwise about its middle, and the homography to it."""
    height, width = image.shape[:2]
    affine = cv2.getRotationMatrix2D((width / 2, height / 2), -degrees, zoom)
    blurred = cv2.GaussianBlur(image, (0, 0), 0.3 / zoom) if zoom < 1 else image
    warped = cv2.warpAffine(blurred, affine, (width, height), flags=cv2.INTER_CUBIC)
    return warped, np.vstack([affine, [0, 0, 1]])


def transfer(homography, xy):
    return cv2.perspectiveTransform(np.array(xy, float).reshape(1, -1, 2), homography)[0]


def matched_points(keypoints_a, keypoints_b, matches):
    return (
        np.array([keypoints_a[match.queryIdx].pt for match in matches]),
        np.array([keypoints_b[match.trainIdx].pt for match in matches]),
    )


@cache
def world():
    """A full sphere, 2400x1200, papered with twelve different photos."""
    names = (
        "grass hubble_deep_field gravel immunohistochemistry coins page "
        "motorcycle astronaut coffee chelsea camera rocket"
    )
    tiles = [cv2.resize(photo(n), (400, 400), interpolation=cv2.INTER_AREA) for n in names.split()]
    above, middle = np.hstack(tiles[:6]), np.hstack(tiles[6:])
    return np.vstack([above, middle, above[::-1]])


def rotation(yaw, pitch=0.0, roll=0.0):
    """From a camera's axes to the world's, for angles in degrees."""
    y, x, z = (
        cv2.Rodrigues(np.radians(v))[0] for v in ([0.0, yaw, 0], [pitch, 0.0, 0], [0.0, 0, roll])
    )
    return y @ x @ z


def view(yaw, pitch=0.0, roll=0.0, focal=380.0, size=(400, 300)):
    """What a camera at the centre of `world` sees."""
    x, y = np.meshgrid(*((np.arange(side) - side / 2) / focal for side in size))
    x, y, z = np.tensordot(rotation(yaw, pitch, roll), [x, y, np.ones_like(x)], 1)
    places = np.dstack([np.arctan2(x, z) + np.pi, np.arctan2(np.hypot(x, z), -y)]) * 1200 / np.pi
    return cv2.remap(world(), np.float32(places), None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP)


def write_images(folder, images):
    """Save a dict of names and images, and return the paths."""
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(cv2.imencode(name[name.rindex(".") :], image)[1].tobytes())
    return [folder / name for name in images]


def with_exif_rotation(image):
    """JPEG bytes that store `image` on its side, with the tag that turns it upright."""
    stored = cv2.imencode(".jpg", np.rot90(image))[1].tobytes()
    exif = b"Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0"
    return stored[:2] + b"\xff\xe1" + (len(exif) + 2).to_bytes(2, "big") + exif + stored[2:]
