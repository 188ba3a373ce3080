"""What does COLMAP's mapper make of our database, beside one from its own SIFT?"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pycolmap
from matplotlib.figure import Figure

from cvlearnedkp import write_colmap_database
from cvlearnedkp.files import list_images

from .methods import OURS
from .report import bar_chart, print_table, run_benchmark
from .speed import with_sift

METHODS: dict[str, Callable[[Path, Path], object]] = {
    "COLMAP SIFT": lambda folder, database: with_sift.colmap(str(folder), str(database)),
    OURS: lambda folder, database: write_colmap_database(folder, database, single_camera=True),
}


def reconstruct(name: str, folder: Path) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch:
        database, start = Path(scratch) / "database.db", time.perf_counter()
        METHODS[name](folder, database)
        matched = time.perf_counter()
        options = pycolmap.IncrementalPipelineOptions(random_seed=0)
        models = pycolmap.incremental_mapping(database, folder, scratch, options)
        mapped = time.perf_counter()
    model = max(
        models.values(), key=lambda m: m.num_reg_images(), default=pycolmap.Reconstruction()
    )
    return {
        "Registered": f"{model.num_reg_images()} of {len(list_images(folder))}",
        "Points": model.num_points3D(),
        "Track length": f"{model.compute_mean_track_length():.2f}",
        "Error, px": f"{model.compute_mean_reprojection_error():.2f}",
        "Database, s": f"{matched - start:.1f}",
        "Mapper, s": f"{mapped - matched:.1f}",
    }


def measure(arguments: argparse.Namespace) -> tuple[object, Figure]:
    pycolmap.logging.minloglevel = 2
    scenes = sorted(filter(Path.is_dir, arguments.folder.iterdir()))
    table = {f"{s.name}, {name}": reconstruct(name, s) for s in scenes for name in METHODS}
    print_table("Scene", table)
    seconds = {
        name: {s.name: float(str(table[f"{s.name}, {name}"]["Database, s"])) for s in scenes}
        for name in METHODS
    }
    return table, bar_chart(seconds, "seconds to write the database")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a folder for each scene, each from one camera")
    run_benchmark("reconstruction", parser, measure)
