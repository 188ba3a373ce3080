import numpy as np
import pytest
from scenes import photo, write_images

from cvlearnedkp.model_file import load_model

torch = pytest.importorskip("torch")
from training import reference  # noqa: E402
from training.designs import DESIGNS  # noqa: E402
from training.pairs import Pairs, by_view, random_pairs  # noqa: E402
from training.photos import prepare_photos  # noqa: E402
from training.recipes.refining import RefiningRecipe  # noqa: E402
from training.sampling import Sampling  # noqa: E402
from training.tracks import follow  # noqa: E402
from training.warm_start import load_weights  # noqa: E402

SAMPLING = Sampling(other_peaks=0)


@pytest.fixture
def pairs(tmp_path):
    write_images(tmp_path / "in", {"a.png": photo("astronaut")})
    (variants,) = prepare_photos(tmp_path / "in", tmp_path / "cache", None)
    return random_pairs(np.random.default_rng(0), variants, SAMPLING, 3)


def tracks_of(pairs, scores):
    return follow(np.random.default_rng(0), SAMPLING, pairs, by_view(scores))


def test_a_pair_has_the_same_tracks_in_a_batch_as_alone(pairs):
    scores = torch.randn(pairs.images.shape, generator=torch.Generator().manual_seed(0))
    together = tracks_of(pairs, scores)
    assert together.found.any(1).all() and not together.visible.all()
    for index in range(len(scores)):
        alone = tracks_of(Pairs._make(f[index, None] for f in pairs), scores[index, None])
        for batched, single in zip(together, alone, strict=True):
            np.testing.assert_allclose(batched[index], single[0], atol=1e-3)
        second = scores[index, 1]
        peaks = reference.find_peaks(second)[: SAMPLING.best_peaks]
        np.testing.assert_allclose(alone.xy_second[0], reference.centroids(second, peaks)[0])


def test_a_view_with_too_few_peaks_repeats_them(pairs):
    scores = torch.zeros(pairs.images.shape)
    scores[..., 50, 60], scores[..., 90, 20] = 30, 20
    found = tracks_of(pairs, scores).xy_second[0, :4]
    np.testing.assert_allclose(found, [[60, 50], [20, 90]] * 2, atol=1e-3)


def test_close_and_unseen_tracks_are_no_negatives_within_their_group(pairs):
    pairs = Pairs._make(field[[0, 1, 2, 0]] for field in pairs)
    scores = torch.randn(pairs.images.shape, generator=torch.Generator().manual_seed(0))
    tracks = tracks_of(pairs, scores)
    for found, group in zip(tracks.confusable(9, 2), (slice(2), slice(2, 4)), strict=True):
        close = torch.block_diag(*(torch.cdist(xy, xy) < 9 for xy in tracks.xy_first[group]))
        wanted = (close | ~tracks.visible[group].reshape(-1, 1)).fill_diagonal_(False)
        assert found.equal(wanted)


def test_a_large_step_has_the_mean_loss_of_its_groups(pairs):
    recipe = RefiningRecipe(DESIGNS["fast"]).eval()
    recipe.sampling = SAMPLING
    load_weights(recipe.network, load_model("fast"))
    with torch.no_grad():
        once, twice = (
            recipe(np.random.default_rng(0), Pairs._make(f[rows] for f in pairs), 1)[1]
            for rows in ([0, 1, 2], [0, 1, 2] * 2)
        )
    for name in ("descriptor", "context", "matched"):
        np.testing.assert_allclose(twice[name], once[name], rtol=0.02)
