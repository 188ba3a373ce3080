"""A folder of aligned pairs from two sensors: NAME_rgb.jpg beside such as NAME_depth.png."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from cvlearnedkp.errors import InputError
from cvlearnedkp.files import list_images

RUN = 6  # Scenes with neighbouring names are often of one place, so they are held out in runs.


def aligned_pairs(folder: Path) -> list[tuple[Path, Path]]:
    """Each scene's colour photo and its other image, in the order of their names."""
    scenes: dict[Path, list[Path]] = defaultdict(list)
    for path in list_images(folder):
        scenes[path.with_name(path.stem.rpartition("_")[0] or path.name)].append(path)
    pairs = []
    for paths in scenes.values():
        colour = [path for path in paths if path.stem.lower().endswith("_rgb")]
        if len(colour) != 1 or len(paths) != 2:
            raise InputError(
                f"{' and '.join(map(str, paths))}: each scene needs NAME_rgb and one other image, "
                "such as NAME_depth"
            )
        pairs.append((colour[0], *(path for path in paths if path not in colour)))
    if not pairs:
        raise InputError(f"there are no images in {folder}")
    return pairs  # type: ignore[return-value]


def held_out_scenes[Scene](scenes: Sequence[Scene]) -> list[Scene]:
    """Every third run of scenes."""
    return [scene for index, scene in enumerate(scenes) if index // RUN % 3 == 2]
