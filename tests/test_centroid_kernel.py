import cv2
import numpy as np
import pytest

from cvlearnedkp import _kernels

torch = pytest.importorskip("torch")
from training import reference  # noqa: E402


def cells(score):
    """A plain map as the network writes it, with padding that would win if it were read."""
    padded = np.pad(score, [(0, -side % 16) for side in score.shape], constant_values=99)
    rows, columns = padded.shape[0] // 4, padded.shape[1] // 4
    return padded.reshape(rows, 4, columns, 4).swapaxes(1, 2).reshape(rows, columns, 16).copy()


def detect(call, kernel, images, budget, *arguments):
    """For each image, rows of x, y, score and label."""
    counts, label = np.full(images, -1, np.int32), np.full((images, budget), -7, np.int32)
    xy, score = np.zeros((images, budget, 2), np.float32), np.zeros((images, budget), np.float32)
    call(kernel, *arguments, (counts, xy, score, label))
    assert (label != -7).sum(1).tolist() == counts.tolist()
    return [rows[:count] for rows, count in zip(np.dstack([xy, score, label]), counts, strict=True)]


def find(call, batch, threshold=-np.inf, budget=9999, masks=None, scale_extrema=False, shape=None):
    levels = [np.stack([cells(score) for score in level]) for level in zip(*batch, strict=True)]
    shapes = [score.shape for score in batch[0]]
    return detect(
        call,
        _kernels.find_centroids,
        len(batch),
        budget,
        levels,
        shapes,
        shape or shapes[0],
        threshold,
        scale_extrema,
        masks,
    )


def expected(scores, threshold, shape=None):
    found = []
    for level, score in enumerate(map(torch.tensor, scores)):
        xy, value = reference.centroids(score, reference.find_peaks(score))
        xy = (xy.numpy() + 0.5) * np.divide(shape or scores[0].shape, score.shape)[::-1] - 0.5
        found += [(*p, v, level) for p, v in zip(xy, value.tolist(), strict=True) if v > threshold]
    return np.array(sorted(found, key=lambda row: -row[2])).reshape(-1, 4)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("shape", [(9, 9), (17, 90), (150, 203), (73, 72)])
def test_a_batch_equals_reference(call, shape, ties):
    rng = np.random.default_rng(1)
    batch = [
        [rng.normal(mean, 2, size).astype(np.float32) for size in (shape, (40, 31))]
        for mean in (0, -99, -4)
    ]
    batch = [[score.round() if ties else score for score in scores] for scores in batch]
    wanted = [expected(scores, -1.5) for scores in batch]
    assert len(wanted[0]) > 10 and not len(wanted[1])
    for budget in (0, 7, 9999):
        for found, rows in zip(find(call, batch, -1.5, budget), wanted, strict=True):
            np.testing.assert_allclose(found, rows[:budget], atol=1e-3)


@pytest.mark.parametrize("shape", [(120, 160), (92, 123)])
def test_masks_are_applied_before_the_budget(call, shape):
    rng = np.random.default_rng(2)
    batch = rng.standard_normal((2, 1, 120, 160), np.float32)
    masks = rng.binomial(1, 0.1, (2, *shape)).astype(np.uint8)
    each = find(call, batch, -9, 25, masks, shape=shape)
    for found, scores, mask in zip(each, batch, masks, strict=True):
        wanted = expected(scores, -9, shape)
        x, y = np.floor(wanted[:, :2] + 0.5).astype(int).T
        assert len(found) == 25
        np.testing.assert_allclose(found, wanted[mask[y, x] > 0][:25], atol=1e-3)


def test_scale_extrema_top_the_same_place_on_the_next_levels(call):
    rng = np.random.default_rng(5)
    shapes = np.array([(90, 71), (69, 55), (53, 42)])
    batch = [[rng.normal(0, 9, s).astype(np.float32) for s in shapes] for _ in range(2)]
    for found, scores in zip(find(call, batch, scale_extrema=True), batch, strict=True):
        topped = set()
        for level, score in enumerate(scores):
            for peak in reference.find_peaks(torch.tensor(score)).numpy()[:, ::-1]:
                for other in {level - 1, level + 1} & {0, 1, 2}:
                    place = (2 * peak + 1) * shapes[other] // (2 * shapes[level])
                    if scores[other][tuple(place)] > score[tuple(peak)]:
                        topped.add(score[tuple(peak)])
        assert len(topped) > 5
        wanted = [row for row in expected(scores, -np.inf) if np.float32(row[2]) not in topped]
        np.testing.assert_allclose(found, wanted, atol=1e-3)


def test_flat_tiny_empty_and_non_finite_maps(call):
    assert not len(find(call, [[np.zeros((50, 50), np.float32)]])[0])
    assert not len(find(call, [[np.eye(8, dtype=np.float32)]])[0])
    nothing = [np.zeros((0, 4, 4, 16), np.float32)], [(16, 16)], (16, 16)
    assert detect(call, _kernels.find_centroids, 0, 5, *nothing, 0, False, None) == []
    score = np.zeros((30, 30), np.float32)
    score[10, 12], score[20, 20], score[20, 21] = np.inf, np.nan, 5
    assert find(call, [[score]], threshold=0)[0].tolist() == [[12, 10, np.inf, 0]]


def expected_blobs(probability, threshold):
    count, labels = cv2.connectedComponents(np.uint8(probability > threshold))
    rows = []
    for label in sorted(range(1, count), key=lambda label: np.argmax(labels == label)):
        weights = probability[labels == label]
        y, x = np.average(np.argwhere(labels == label), 0, weights)
        rows.append((x, y, weights.max(), len(weights)))
    return np.array(sorted(rows, key=lambda row: -row[2])).reshape(-1, 4)


@pytest.mark.parametrize("threshold", [0, 0.55, 0.8, 1])
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (41, 1), (37, 53)])
def test_blobs_equal_connected_components(call, shape, threshold):
    maps = np.float32(np.random.default_rng(3).integers(17, size=(3, *shape)) / 16)
    for budget in (4, 999):
        batch = detect(call, _kernels.find_blobs, 3, budget, maps, threshold)
        for found, probability in zip(batch, maps, strict=True):
            np.testing.assert_allclose(
                found, expected_blobs(probability, threshold)[:budget], atol=1e-4
            )


def test_histogram_angle_equals_reference(call):
    logits = np.random.default_rng(4).normal(0, 3, (500, 32)).astype(np.float32)
    degrees = np.empty(500, np.float32)
    call(_kernels.histogram_degrees, logits, degrees)
    wanted = reference.histogram_angle(torch.tensor(logits)).rad2deg()
    np.testing.assert_allclose(degrees, wanted, atol=1e-3)
