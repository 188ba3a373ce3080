"""The largest inputs and results. Past them, a call is refused before the memory is spent."""

from .errors import InputError

MAX_PIXELS = 220_000_000
MAX_SIDE = 1_000_000
MAX_KEYPOINTS = 10_000_000  # In one image, or on one side of a match.
MAX_COLUMNS = 16_384  # Of a descriptor.
MAX_MATCHES = 50_000_000  # From one call.
MAX_BOXES = 1000
MAX_FRAMES = 500
MAX_CANVAS_PIXELS = 500_000_000
MAX_MODEL_BYTES = 256 << 20


def check_count(count: int, most: int, things: str) -> None:
    if count > most:
        raise InputError(f"{count:,} {things} are over the limit of {most:,}")


def check_image_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"image is {width}x{height}, over the limit of {MAX_PIXELS // 10**6} megapixels "
            f"and {MAX_SIDE:,} pixels a side"
        )
