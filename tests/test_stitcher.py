import itertools

import cv2
import numpy as np
import pytest
from scenes import photo, rotation, turned, view, world

from cvlearnedkp import FramesLeftOut, InputError, create_stitcher
from cvlearnedkp.panorama.crop import largest_rectangle
from cvlearnedkp.panorama.warping import PROJECTIONS


def stitched(frames, *arguments, **keywords):
    stitcher = create_stitcher(*arguments, **keywords)
    status, panorama = stitcher.stitch(frames)
    assert status == cv2.Stitcher_OK, stitcher.failure
    return stitcher, panorama


def likeness(picture, scene):
    """The best correlation of `picture` with a part of `scene`, at a quarter of their size."""
    small = (
        cv2.resize(each, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
        for each in (scene, picture)
    )
    return cv2.matchTemplate(*small, cv2.TM_CCOEFF_NORMED).max()


@pytest.fixture(scope="module")
def frames():
    return [view(yaw) for yaw in (-150, -120, -90)]


POSES = {
    "shuffled, mixed orientations": [
        (0, 0, 0),
        (-50, 0, 90),
        (25, 0, 0),
        (-25, 0, 180),
        (50, 0, 0),
    ],
    "two rows": [(yaw, pitch, 0) for yaw in (-140, -105, -70) for pitch in (-5, 25)],
    "full circle": [(yaw, 8, 0) for yaw in range(0, 360, 30)],
}


@pytest.mark.parametrize("poses", POSES.values(), ids=POSES)
def test_cameras_are_recovered_and_the_picture_is_the_level_scene(poses):
    stitcher, panorama = stitched([view(*pose) for pose in poses], crop=True)
    cameras = stitcher.cameras()
    assert stitcher.component() == tuple(range(len(poses))) and not stitcher.left_out
    np.testing.assert_allclose([camera.focal for camera in cameras], 380, rtol=0.02)
    for camera, pose in zip(cameras, poses, strict=True):
        wanted = rotation(*poses[0]).T @ rotation(*pose)
        np.testing.assert_allclose(cameras[0].R.T @ camera.R, wanted, atol=0.01)
        np.testing.assert_allclose(camera.R[1], rotation(*pose)[1], atol=0.02)
    zoom = 1200 / np.pi / 380
    assert (
        likeness(cv2.resize(panorama, None, fx=zoom, fy=zoom), np.tile(world(), (1, 2, 1))) > 0.95
    )
    assert stitcher.resultMask().all() and stitcher.resultMask().shape == panorama.shape[:2]
    if len(poses) == 12:
        assert panorama.shape[1] == pytest.approx(2 * np.pi * 380, rel=0.01)


def test_a_vertical_sweep_stays_vertical():
    poses = [(-90, pitch) for pitch in (-50, -25, 0, 25, 50)]
    _, panorama = stitched([view(*pose) for pose in poses], crop=True)
    assert panorama.shape[0] > 2 * panorama.shape[1]
    assert likeness(view(-90)[90:210, 140:260], panorama) > 0.9


def test_a_zoomed_frame_gets_its_own_focal_length():
    stitcher, _ = stitched([view(-150), view(-125), view(-105, focal=650)])
    np.testing.assert_allclose([c.focal for c in stitcher.cameras()], [380, 380, 650], rtol=0.03)


def test_scans_with_turned_and_scaled_frames_rebuild_the_page():
    page = photo("motorcycle")
    parts = [page[:330, :450], page[:330, 290:], page[170:, :450], np.rot90(page[170:, 290:])]
    parts[1] = cv2.resize(parts[1], None, fx=1.3, fy=1.3)
    stitcher, scan = stitched(parts, cv2.Stitcher_SCANS)
    assert len(stitcher.cameras()) == 4
    np.testing.assert_allclose(scan.shape, page.shape, atol=4)
    assert likeness(scan[8:-8, 8:-8], page) > 0.97


def test_strays_are_left_out_and_named(frames):
    other = photo("coffee")
    strays = [photo("brick"), np.zeros((99, 99), np.uint8), other[:, :400], other[:, 150:]]
    with pytest.warns(FramesLeftOut, match="frame 0: it overlaps no other"):
        stitcher, panorama = stitched([strays[0], *frames, *strays[1:]])
    assert stitcher.component() == (1, 2, 3)
    assert "detail" in stitcher.left_out[4] and "separate group" in stitcher.left_out[6]
    np.testing.assert_array_equal(panorama, stitched(frames)[1])


def test_frames_that_match_perfectly_are_kept():
    stitcher, _ = stitched([view(-90), view(-90), view(-87)])
    assert stitcher.component() == (0, 1, 2)


def test_failures_give_a_status_and_a_reason(frames):
    stitcher = create_stitcher()
    assert stitcher.composePanorama() == (cv2.Stitcher_ERR_NEED_MORE_IMGS, None)
    for images in ([], frames[:1], [frames[0], photo("coffee")], [frames[0][:1, :1]] * 2):
        assert stitcher.stitch(images) == (cv2.Stitcher_ERR_NEED_MORE_IMGS, None)
        assert stitcher.failure and stitcher.component() == stitcher.cameras() == ()

    # No turn of a camera shears its picture.
    sheared = cv2.warpAffine(frames[0], np.array([[1.0, 0.45, -60], [0, 1, 0]]), (400, 300))
    assert stitcher.stitch([frames[0], sheared]) == (
        cv2.Stitcher_ERR_CAMERA_PARAMS_ADJUST_FAIL,
        None,
    )


def test_a_travelling_camera_is_refused_though_each_step_fits():
    # Moving sideways shears the ground.
    shears = [np.array([[1, 0.1 * step, -15 * step], [0, 1, 0]]) for step in range(7)]
    stitcher = create_stitcher()
    status, _ = stitcher.stitch([cv2.warpAffine(view(-150), s, (400, 300)) for s in shears])
    assert status == cv2.Stitcher_ERR_CAMERA_PARAMS_ADJUST_FAIL
    assert "no cameras line them up" in stitcher.failure


@pytest.mark.parametrize("last", [-60, -30, 60])
def test_too_wide_a_plane_gives_a_status_not_a_giant_canvas(last):
    stitcher = create_stitcher(projection="plane")
    status, panorama = stitcher.stitch([view(yaw) for yaw in range(-180, last + 1, 30)])
    assert (status, panorama) == (cv2.Stitcher_ERR_CAMERA_PARAMS_ADJUST_FAIL, None)
    assert "too wide" in stitcher.failure


@pytest.mark.parametrize("projection", PROJECTIONS)
def test_each_projection_is_filled_without_holes(frames, projection):
    stitcher, _ = stitched(frames, projection=projection)
    filled = stitcher.resultMask()
    assert len(cv2.findContours(filled, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]) == 1
    assert np.count_nonzero(filled) > 1.5 * 400 * 300


def test_cameras_are_reused_for_new_and_larger_images(frames):
    stitcher, wanted = stitched(frames)
    assert stitcher.estimateTransform(frames) == cv2.Stitcher_OK
    np.testing.assert_array_equal(stitcher.composePanorama()[1], wanted)
    _, large = stitcher.composePanorama([cv2.resize(255 - f, None, fx=2, fy=2) for f in frames])
    assert likeness(255 - wanted[60:-60, 60:-60], cv2.pyrDown(large)) > 0.95
    with pytest.raises(InputError, match="for 3 images"):
        stitcher.composePanorama(frames[:2])
    with pytest.raises(InputError, match="another shape"):
        stitcher.composePanorama([frame[:100] for frame in frames])


def test_masks_hide_features_but_not_pixels(frames):
    masks = [np.full((300, 400), value, np.uint8) for value in (255, 1, 0)]
    masks[0][:, :100] = 0
    stitcher = create_stitcher()
    with pytest.warns(FramesLeftOut):
        _, panorama = stitcher.stitch(frames, masks)
    assert stitcher.component() == (0, 1)
    assert panorama.shape[1] == pytest.approx(stitched(frames[:2])[1].shape[1], abs=6)


@pytest.mark.parametrize("mode", [cv2.Stitcher_PANORAMA, cv2.Stitcher_SCANS])
def test_has_opencvs_methods_and_defaults(mode):
    ours, theirs = create_stitcher(mode), cv2.Stitcher_create(mode)
    assert isinstance(ours, cv2.Stitcher)
    assert set(dir(theirs)) - set(dir(ours)) - {"__module__"} <= {"create"}
    for setter in (name for name in dir(theirs) if name.startswith("set")):
        getter = setter[3].lower() + setter[4:]
        share = 0.5 if getter == "seamEstimationResol" else 1
        assert getattr(ours, getter)() == getattr(theirs, getter)() * share
        getattr(ours, setter)(1)
        assert getattr(ours, getter)() == 1


def test_resolutions_take_effect(frames):
    stitcher, full = stitched(frames)
    stitcher.setRegistrationResol(0.12 * 0.64)
    stitcher.setCompositingResol(0.12 / 4)
    _, half = stitcher.stitch(frames)
    assert stitcher.workScale() == pytest.approx(0.8)
    assert stitcher.cameras()[0].focal == pytest.approx(380 * 0.8, rel=0.02)
    np.testing.assert_allclose(half.shape[:2], np.divide(full.shape[:2], 2), atol=4)


def test_errors_name_the_cause(frames):
    for images, cause in [
        ([frames[0], None], "frame 1"),
        (frames[0], "list"),
        (frames * 200, "limit"),
    ]:
        with pytest.raises(InputError, match=cause):
            create_stitcher().stitch(images)
    with pytest.raises(InputError, match="projection"):
        create_stitcher(cv2.Stitcher_SCANS, projection="spherical")


def test_a_turned_copy_is_not_mistaken_for_a_sweep():
    frame = photo("motorcycle")
    _, panorama = stitched([frame, turned(frame, 4)[0]])
    np.testing.assert_allclose(panorama.shape, frame.shape, rtol=0.25)


@pytest.mark.parametrize("seed", range(10))
def test_largest_rectangle_equals_brute_force(seed):
    filled = np.random.default_rng(seed).random((7, 9)) < 0.75
    boxes = itertools.product(*(itertools.combinations(range(side + 1), 2) for side in (7, 9)))
    parts = (filled[slice(*rows), slice(*columns)] for rows, columns in boxes)
    found = filled[largest_rectangle(filled)]
    assert found.all() and found.size == max(part.size for part in parts if part.all())
