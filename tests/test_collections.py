import shutil
from pathlib import Path

import numpy as np
import pytest
from scenes import photo, view, with_exif_rotation, write_images
from skimage import data

from cvlearnedkp import InputError, create_detector, write_colmap_database, write_features

h5py = pytest.importorskip("h5py")
pycolmap = pytest.importorskip("pycolmap")


@pytest.fixture
def folder(tmp_path):
    names = ["1.png", "2.png", "10.png", "día 2/4.PNG"]
    write_images(tmp_path / "in", {name: view(-150 + 12 * i) for i, name in enumerate(names)})
    (tmp_path / "in/broken.jpg").write_text("not a photo")
    (tmp_path / "in/notes.txt").write_text("not meant as one")
    return tmp_path / "in"


def datasets(path):
    found = {}
    with h5py.File(path) as file:
        file.visititems(
            lambda n, d: found.update({n: d[()]}) if isinstance(d, h5py.Dataset) else None
        )
    return found


def verified_pairs(path):
    with pycolmap.Database.open(path) as database:
        names = {image.image_id: image.name for image in database.read_all_images()}
        return {
            frozenset(names[image] for image in pycolmap.pair_id_to_image_pair(pair)): count
            for pair, count in zip(*database.read_two_view_geometry_num_inliers(), strict=True)
        }


def test_hlocs_layout(folder, tmp_path, detector):
    (folder / "phone.jpg").write_bytes(with_exif_rotation(view(0)))
    write_images(folder, {"blank.png": np.zeros((40, 50), np.uint8)})
    report = write_features(folder, tmp_path / "f.h5")
    assert len(report.written) == 6 and list(report.unreadable) == ["broken.jpg"]
    wanted = detector.extract(view(-114))
    with h5py.File(tmp_path / "f.h5") as file:
        assert (file.attrs["cvlearnedkp_format"], file.attrs["model"]) == (
            1,
            detector.model_identity,
        )
        group = file["día 2/4.PNG"]
        np.testing.assert_array_equal(group["keypoints"], wanted.xy)
        np.testing.assert_allclose(group["descriptors"], wanted.descriptors.T, atol=1e-3)
        assert list(group["image_size"]) == [400, 300] and group["keypoints"].attrs["uncertainty"]
        assert list(file["phone.jpg/image_size"]) == [300, 400], "hloc ignores the EXIF tag"
        assert file["blank.png/descriptors"].shape == (128, 0)


@pytest.mark.parametrize("stage", ["extracting", "writing"])
def test_an_interrupted_run_resumes(folder, tmp_path, stage):
    def interrupt(now, done, total):
        if (now, done) == (stage, 2):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_features(folder, tmp_path / "f.h5", progress=interrupt)
    assert len(write_features(folder, tmp_path / "f.h5").reused) == (
        2 if stage == "extracting" else 4
    )
    write_features(folder, tmp_path / "whole.h5")
    np.testing.assert_equal(datasets(tmp_path / "f.h5"), datasets(tmp_path / "whole.h5"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["f.h5", "in", "whole.h5"]


def test_only_new_and_changed_images_are_redone(folder, tmp_path):
    write_features(folder, tmp_path / "f.h5")
    write_images(folder, {"2.png": photo("coffee"), "new.png": view(9)})
    assert write_features(folder, tmp_path / "f.h5").written == ["2.png", "new.png"]
    stored = datasets(tmp_path / "f.h5")
    assert list(stored["2.png/image_size"]) == [600, 400] and "1.png/keypoints" in stored


def test_files_are_never_mixed_or_overwritten(folder, tmp_path):
    output = tmp_path / "f.h5"
    write_features(folder, output)
    h5py.File(tmp_path / "other.h5", "w").close()
    before = output.read_bytes()
    model = Path(__file__).parent / "stored/model-1.cvkp"
    for call, cause in [
        (lambda: write_features(folder, output, detector=create_detector(model=model)), "model"),
        (lambda: write_features(folder, output, detector=create_detector(upright=True)), "upright"),
        (lambda: write_features(folder, tmp_path / "other.h5"), "another program"),
        (lambda: write_features(folder, folder / "notes.txt"), "HDF5"),
        (lambda: write_features(folder, folder / "1.png"), "one of the inputs"),
        (lambda: write_colmap_database(folder, output), "never overwritten"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
    assert output.read_bytes() == before


def test_a_format_1_file_is_extended_whole(folder, tmp_path):
    stored = Path(__file__).parent / "stored"
    output = shutil.copy(stored / "features-1.h5", tmp_path)
    write_features(folder, output, detector=create_detector(8, model=stored / "model-1.cvkp"))
    before, after = datasets(stored / "features-1.h5"), datasets(output)
    np.testing.assert_equal({name: after[name] for name in before}, before)
    assert len(after) == 5 * len(before)


def test_colmap_keypoints_are_shifted_by_half_a_pixel(folder, tmp_path, detector):
    report = write_colmap_database(folder, tmp_path / "c.db", single_camera=True)
    assert (report.matched_pairs, list(report.unreadable)) == (6, ["broken.jpg"])
    with pycolmap.Database.open(tmp_path / "c.db") as database:
        keypoints = database.read_keypoints(database.read_image_with_name("1.png").image_id)
        assert (database.num_cameras(), database.num_frames()) == (1, 4)
    np.testing.assert_array_equal(keypoints[:, :2], detector.extract(view(-150)).xy + 0.5)


def test_sequential_pairing_follows_the_numbers(folder, tmp_path):
    write_colmap_database(folder, tmp_path / "c.db", pairing="sequential", overlap=1)
    wanted = [("1.png", "2.png"), ("2.png", "10.png"), ("10.png", "día 2/4.PNG")]
    assert verified_pairs(tmp_path / "c.db").keys() == set(map(frozenset, wanted))


def test_colmaps_mapper_reconstructs_a_stereo_pair(tmp_path):
    write_images(
        tmp_path / "in", dict(zip(["l.png", "r.png"], data.stereo_motorcycle()[:2], strict=True))
    )
    write_colmap_database(tmp_path / "in", tmp_path / "c.db", single_camera=True)
    options = pycolmap.IncrementalPipelineOptions(random_seed=0)
    options.mapper.init_min_tri_angle = options.mapper.filter_min_tri_angle = 0.5
    options.triangulation.min_angle, options.triangulation.ignore_two_view_tracks = 0.5, False
    model = pycolmap.incremental_mapping(tmp_path / "c.db", tmp_path / "in", tmp_path, options)[0]
    assert model.num_reg_images() == 2 and model.num_points3D() > 500
    assert model.compute_mean_reprojection_error() < 0.5


def test_a_dask_cluster_gives_the_same_files(folder, tmp_path):
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client:
        for name, executor in [("local", None), ("dask", client.get_executor())]:
            write_features(folder, tmp_path / f"{name}.h5", executor=executor)
            write_colmap_database(folder, tmp_path / f"{name}.db", executor=executor)
    np.testing.assert_equal(datasets(tmp_path / "dask.h5"), datasets(tmp_path / "local.h5"))
    assert verified_pairs(tmp_path / "dask.db") == verified_pairs(tmp_path / "local.db")
    assert len(verified_pairs(tmp_path / "dask.db")) == 6
