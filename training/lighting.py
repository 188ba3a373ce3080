"""Random photometry: what light and cameras do to a view."""

from functools import partial

import cv2
import numpy as np

from .warps import Array, smooth_noise


def random_grey(rng: np.random.Generator, bgr: Array, strength: float) -> Array:
    """Grey from 0 to 1, by a mix of the colours that strays from the usual one."""
    mix = (1 - strength) * np.array([0.114, 0.587, 0.299]) + strength * rng.dirichlet([0.7] * 3)
    return cv2.transform(bgr, mix[None]).astype(np.float32) / 255


def relight(rng: np.random.Generator, grey: Array, strength: float) -> Array:
    """Tone curves, shading and shadows, on grey from 0 to 1."""
    field = partial(smooth_noise, rng, shape=grey.shape)
    levels = np.linspace(0, 1, 256)
    curve = levels ** np.exp(rng.normal(0, 0.45 * strength))
    bends = rng.normal(0, 0.12 * strength, 6)
    curve = np.maximum(curve + np.interp(levels, np.linspace(0, 1, 6), bends), 0)
    table = curve.astype(np.float32)
    grey = cv2.LUT(cv2.convertScaleAbs(grey, alpha=255), table)
    if rng.random() < 0.25 * strength:
        # Night, snow and wet ground turn parts of a scene from dark to light.
        flipped = np.clip((field(rng.integers(3, 9)) - 0.7) * 3, 0, 1)
        grey = grey + flipped * (1 - 2 * grey)
    grey = grey * np.exp(field(rng.integers(2, 9)) * (0.35 * strength))
    if rng.random() < 0.5 * strength:
        edge = field(rng.integers(3, 9)) + 0.2 * field(30)
        shadow = np.clip((edge - 0.3) * rng.uniform(3, 30), 0, 1)
        grey = grey * (1 - shadow * rng.uniform(0.2, 0.7))
    haze = rng.uniform(0, 0.3 * strength) * (rng.random() < 0.3)
    return np.asarray(grey * (np.exp(rng.uniform(-1.2, 0.3) * strength) * (1 - haze)) + haze)


def at_night(rng: np.random.Generator, grey: Array) -> Array:
    """Pools of lamplight in the dark, and the lamps themselves with their glare."""
    pools = np.exp(smooth_noise(rng, rng.integers(4, 14), grey.shape) * rng.uniform(0.3, 0.9))
    lit = grey.clip(0) ** rng.uniform(1, 1.8) * pools * rng.uniform(0.2, 0.7)
    lamps, count = np.zeros_like(lit), rng.integers(90)
    lamps.flat[rng.integers(lamps.size, size=count)] = rng.lognormal(2, 1.1, count)
    cores = cv2.GaussianBlur(lamps, (0, 0), rng.uniform(0.9, 2))
    glare = cv2.GaussianBlur(cores, (0, 0), rng.uniform(3, 7)) * rng.uniform(0.5, 3)
    return np.asarray(lit + cores + glare)


def blank_wall(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Shading and a sensor's noise, with no detail: grey from 0 to 1."""
    noise: Array = rng.standard_normal(shape, np.float32)
    if rng.random() < 0.4:
        noise = cv2.GaussianBlur(noise, (0, 0), rng.uniform(0.4, 0.9))
    shading = rng.uniform(0.1, 0.9) + smooth_noise(rng, 2, shape) * rng.uniform(0, 0.05)
    return np.asarray(shading + noise * rng.uniform(0, 0.055))


def photograph(rng: np.random.Generator, grey: Array, strength: float) -> Array:
    """Blur or sharpening, noise and JPEG: grey from 0 to 1 becomes uint8."""
    choice = rng.random()
    if choice < 0.3:
        sigmas = (0.4 + 1.8 * strength * rng.random()) * rng.uniform(0.6, 1, 2)
        grey = cv2.GaussianBlur(grey, (0, 0), sigmaX=sigmas[0], sigmaY=sigmas[1])
    elif choice < 0.75:
        grey = grey + rng.uniform(0.3, 1.5) * (grey - cv2.GaussianBlur(grey, (0, 0), 0.8))
    noise = rng.standard_normal(grey.shape, np.float32) * (0.4 + 6 * strength * rng.random() ** 2)
    image = np.clip(grey * 255 + noise + 0.5, 0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        quality = int(95 - 80 * strength * rng.random())
        encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
    return image
