"""Generated objects with named parts, as images and as COCO keypoints JSON."""

import json

import cv2
import numpy as np
from scenes import write_images

# Each part's place in the box, and its colour.
PARTS = {
    "nose": (0.5, 0.2, (0, 0, 255)),
    "tail": (0.2, 0.8, (0, 255, 0)),
    "fin": (0.8, 0.8, (255, 0, 0)),
}


def toy(seed):
    """An image, the object's box, and the (x, y) of each part."""
    rng = np.random.default_rng(seed)
    image = rng.integers(90, 130, (120, 150, 3), np.uint8)
    box = [*rng.integers(5, 25, 2).tolist(), 110, 90]
    parts = {}
    for name, (across, down, colour) in PARTS.items():
        xy = np.add(box[:2], np.multiply(box[2:], (across, down)) + rng.uniform(-9, 9, 2))
        parts[name] = xy.astype(int).tolist()
        cv2.circle(image, parts[name], 7, colour, cv2.FILLED)
    return image, box, parts


def write_toys(folder, count):
    images, boxes, parts = zip(*map(toy, range(count)), strict=True)
    write_images(folder, {f"toys/{n}.png": image for n, image in enumerate(images)})
    document = {
        "images": [
            {"id": n, "file_name": f"toys/{n}.png", "width": 150, "height": 120}
            for n in range(count)
        ],
        "categories": [{"id": 1, "name": "toy", "keypoints": list(PARTS)}],
        "annotations": [
            {
                "image_id": n,
                "category_id": 1,
                "bbox": boxes[n],
                "keypoints": [value for xy in parts[n].values() for value in (*xy, 2)],
            }
            for n in range(count)
        ],
    }
    (folder / "toys.json").write_text(json.dumps(document, indent=1))
    return folder / "toys.json"


def drawn_car(paint=(170, 170, 170)):
    """A car that faces left, and the middles of its front and back wheels."""
    image = np.full((300, 640, 3), (235, 225, 220), np.uint8)
    image[235:] = 120
    outline = [40, 225, 34, 180, 62, 152, 185, 135, 262, 78, 425, 74, 505, 125, 596, 138, 606, 222]
    cv2.fillPoly(image, [np.int32(outline).reshape(-1, 2)], paint, cv2.LINE_AA)
    for glass in [208, 135, 268, 88, 338, 86, 338, 133], [350, 133, 350, 86, 420, 84, 480, 128]:
        cv2.fillPoly(image, [np.int32(glass).reshape(-1, 2)], (60, 50, 45), cv2.LINE_AA)
    for x in 208, 344:
        cv2.line(image, (x, 135), (x, 220), (20, 20, 30), 1, cv2.LINE_AA)
    cv2.ellipse(image, (66, 166), (25, 8), -15, 0, 360, (240, 240, 235), cv2.FILLED, cv2.LINE_AA)
    cv2.rectangle(image, (566, 146), (599, 168), (30, 30, 200), cv2.FILLED)
    cv2.ellipse(image, (232, 130), (15, 10), 0, 0, 360, (30, 30, 30), cv2.FILLED, cv2.LINE_AA)
    for x in 305, 440:
        cv2.line(image, (x, 150), (x + 24, 150), (50, 50, 50), 4, cv2.LINE_AA)
    wheels = (142, 218), (492, 218)
    for middle in wheels:
        cv2.circle(image, middle, 46, (20, 20, 20), cv2.FILLED, cv2.LINE_AA)
        cv2.circle(image, middle, 29, (190, 190, 190), 3, cv2.LINE_AA)
        for angle in np.arange(7) * 2 * np.pi / 7:
            tip = np.add(middle, 29 * np.array([np.cos(angle), np.sin(angle)])).astype(int)
            cv2.line(image, middle, tip.tolist(), (200, 200, 200), 5, cv2.LINE_AA)
    return cv2.GaussianBlur(image, (0, 0), 0.8), wheels
