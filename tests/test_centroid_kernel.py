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


def find(scores, threshold=-np.inf, budget=10**9, mask=None):
    shapes = [score.shape for score in scores]
    return _kernels.find_centroids(list(map(cells, scores)), shapes, threshold, budget, mask, 2)


def expected(scores, threshold):
    found = []
    for level, score in enumerate(map(torch.tensor, scores)):
        xy, value = reference.centroids(score, reference.find_peaks(score))
        xy = (xy.numpy() + 0.5) * np.divide(scores[0].shape, score.shape)[::-1] - 0.5
        found += [(*p, v, level) for p, v in zip(xy, value.tolist(), strict=True) if v > threshold]
    return np.array(sorted(found, key=lambda row: -row[2])).reshape(-1, 4)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("shape", [(9, 9), (17, 90), (150, 203), (73, 72)])
def test_equals_reference(isa, shape, ties):
    rng = np.random.default_rng(1)
    scores = [rng.normal(0, 2, size).astype(np.float32) for size in (shape, (40, 31))]
    scores = [score.round() for score in scores] if ties else scores
    wanted = expected(scores, 1.5)
    assert len(wanted) > 10
    for budget in (0, 7, 10**9):
        found = np.column_stack(find(scores, 1.5, budget))
        np.testing.assert_allclose(found, wanted[:budget], atol=1e-3)


def test_mask_is_applied_before_the_budget(isa):
    scores = [np.random.default_rng(2).normal(size=(120, 160)).astype(np.float32)]
    mask = np.random.default_rng(3).binomial(1, 0.1, (120, 160)).astype(np.uint8)
    wanted = expected(scores, -np.inf)
    x, y = np.floor(wanted[:, :2] + 0.5).astype(int).T
    found = np.column_stack(find(scores, budget=25, mask=mask))
    assert len(found) == 25
    np.testing.assert_allclose(found, wanted[mask[y, x] > 0][:25], atol=1e-3)


def test_flat_tiny_and_non_finite_maps(isa):
    assert not len(find([np.zeros((50, 50), np.float32)])[0])
    assert not len(find([np.eye(8, dtype=np.float32)])[0])
    score = np.zeros((30, 30), np.float32)
    score[10, 12], score[20, 20], score[20, 21] = np.inf, np.nan, 5
    assert find([score], threshold=0)[0].tolist() == [[12, 10]]


def test_histogram_angle_equals_reference():
    logits = np.random.default_rng(4).normal(0, 3, (500, 32)).astype(np.float32)
    wanted = np.degrees(reference.histogram_angle(torch.tensor(logits)).numpy())
    np.testing.assert_allclose(_kernels.histogram_degrees(logits), wanted, atol=1e-3)
