"""A kill or a full disk during a write leaves the earlier output whole."""

import shutil
from pathlib import Path

import pytest
from children import run_python
from scenes import view, write_images

from cvlearnedkp.cli import main

# Past a limit on file size, a write fails as on a full disk, or the signal kills the process in it.
LIMITED = """
import os, resource, signal, sys
sys.dont_write_bytecode = True
import cvlearnedkp
from cvlearnedkp.cli import main
folder, killed, size, *arguments = sys.argv[1:]
os.chdir(folder)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed == 'True' else signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, [int(size)] * 2)
"""
COMMAND = "sys.exit(main(arguments))"
WRITERS = {
    "match": (COMMAND, "match in/0.jpg in/1.jpg -o out.png", 9000),
    "stitch": (COMMAND, "stitch in -o out.png", 9000),
    "parts": (COMMAND, "parts in/0.jpg -o out.png", 9000),
    "settings": ("cvlearnedkp.create_detector().write(*arguments)", "out.yml", 50),
    "part model": ("cvlearnedkp.create_part_detector().save(*arguments)", "out.cvparts", 9000),
}


@pytest.fixture
def folder(tmp_path):
    write_images(tmp_path / "in", {f"{n}.jpg": view(30 * n - 150) for n in range(3)})
    return tmp_path


def run_limited(folder, killed, code, arguments, size):
    result = run_python(LIMITED + code, folder, killed, size, *arguments.split())
    assert result.returncode < 0 if killed else result.returncode > 0, result.stderr
    if code == COMMAND and not killed:
        assert (
            "cvlearnedkp: error: cannot write" in result.stderr and "Traceback" not in result.stderr
        )
        assert not list(folder.rglob(".*"))


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("name", WRITERS)
def test_an_earlier_file_stays_whole(folder, name, killed):
    output = folder / WRITERS[name][1].split()[-1]
    output.write_text("earlier")
    run_limited(folder, killed, *WRITERS[name])
    assert output.read_text() == "earlier"


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("share", [0.01, 0.7, 1.001, 1.2])
def test_a_feature_file_stays_whole_and_the_next_run_finishes_it(folder, killed, share):
    h5py = pytest.importorskip("h5py")
    shutil.move(folder / "in/2.jpg", folder)
    arguments = ["extract", str(folder / "in"), "-o", str(output := folder / "out.h5")]
    main(arguments)
    earlier = output.read_bytes()
    shutil.move(folder / "2.jpg", folder / "in")
    run_limited(folder, killed, COMMAND, "extract in -o out.h5", int(share * len(earlier)))
    assert output.read_bytes() == earlier and main(arguments) == 0
    with h5py.File(output) as file:
        assert len(file) == 3 and not Path(f"{output}.partial").exists()


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("size", [9000, 150_000])
def test_no_half_written_database_is_left(folder, killed, size):
    pytest.importorskip("pycolmap")
    run_limited(folder, killed, COMMAND, "colmap in -o out.db", size)
    assert not (folder / "out.db").exists()
