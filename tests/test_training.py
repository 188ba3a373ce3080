import itertools
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scenes import photo, write_images

from cvlearnedkp import create_detector
from cvlearnedkp.engine import CPU
from cvlearnedkp.model_file import load_model
from cvlearnedkp.peaks import Request
from cvlearnedkp.pipeline import Pipeline

torch = pytest.importorskip("torch")
from kornia.feature import ALIKED  # noqa: E402

from benchmarks.pairs import load_sets  # noqa: E402
from cvlearnedkp.cuda.torch_engine import TorchEngine  # noqa: E402
from training import features, loop, losses, quantize, reference, validation, warm_start, warps  # noqa: E402
from training.designs import DESIGNS  # noqa: E402
from training.export import export_model  # noqa: E402
from training.optimizer import Optimizer  # noqa: E402
from training.pairs import random_pairs  # noqa: E402
from training.photos import load_photo  # noqa: E402
from training.recipe import Recipe  # noqa: E402
from training.recipes import RECIPES, quad  # noqa: E402
from training.recipes.refining import RefiningRecipe  # noqa: E402
from training.sampling import Sampling  # noqa: E402


@pytest.fixture
def train(tmp_path, set_threads):
    write_images(tmp_path / "in", {"a.jpg": photo("coffee"), "b.png": photo("coins")[:70]})
    (tmp_path / "in/bad.jpg").write_text("no photo")

    def run(name, *arguments):
        paths = [tmp_path / "in", "--cache", tmp_path / "cache", "-o", tmp_path / f"{name}.cvkp"]
        features.main(
            [*map(str, paths), "--teacher", "none", "--pairs", "1", "--threads", "1", *arguments]
        )
        return tmp_path / f"{name}.cvkp"

    return run


@pytest.mark.parametrize("name", sorted(RECIPES.keys() - {"cross-sensor", "siamese-easy"}))
def test_the_exported_model_computes_what_was_trained(train, capsys, name, in_floats):
    model = train("m", "--steps", "6", "--model", name)
    assert "bad.jpg: it is damaged" in capsys.readouterr().out
    assert create_detector(model=model).descriptorSize() == 128
    recipe = RECIPES[name]()
    recipe.load_state_dict(torch.load(model.with_suffix(".checkpoint"))["recipe"])
    network = recipe.network.eval()
    grey = cv2.cvtColor(photo("astronaut")[:80, 160:288], cv2.COLOR_BGR2GRAY)
    # The network below sees the image at its own size.
    exported = load_model(model)
    assert exported.spec.enlargement == (1.3 if name == "accurate" else 1)
    exported = replace(exported, spec=replace(exported.spec, enlargement=1))
    # A few steps teach no confidence, so the threshold is lifted.
    found, on_torch = (
        Pipeline(exported, engine).extract([grey], [None], Request(20, -np.inf, False))[0]
        for engine in (CPU, TorchEngine("cpu"))
    )
    assert len(found) == 20
    np.testing.assert_allclose(on_torch.descriptors, found.descriptors, atol=0.01)
    with torch.no_grad():
        responses, maps = network(torch.tensor(grey).float()[None, None])
        scores = network.scoring(responses)
        xy, _ = reference.centroids(scores[0], reference.find_peaks(scores[0])[: len(found)])
        angle = reference.histogram_angle(network.histograms(maps, xy[None]))
        rows = network.describe(maps, xy[None], angle)[0]
    if recipe.contraction < 1:
        blocks = rows.view(-1, 2, 64) - rows.view(-1, 2, 64).mean(2, keepdim=True)
        centred = (blocks / blocks.norm(dim=2, keepdim=True)).flatten(1) / 2**0.5
        rows = recipe.contraction * centred + ((1 - recipe.contraction**2) / 128) ** 0.5
    np.testing.assert_allclose(np.linalg.norm(found.descriptors, axis=1), 1, atol=1e-4)
    np.testing.assert_allclose(found.xy, xy, atol=0.01)
    np.testing.assert_allclose(found.angle, angle[0].rad2deg(), atol=0.1)
    np.testing.assert_allclose(found.descriptors, rows, atol=0.01)


@pytest.mark.parametrize("name", ["fast", "accurate"])
def test_refining_starts_from_what_the_model_computes(train, image, name, in_floats):
    path = train("m", "--model", name, "--refine", name, "--steps", "1", "--rate", "0")
    assert load_model(path).provenance["refines"] == load_model(name).identity
    assert load_model(path).spec.level_penalties == load_model(name).spec.level_penalties
    recipe = RefiningRecipe(DESIGNS[name])
    warm_start.load_weights(recipe.network, load_model(name))
    photos = sorted((path.parent / "cache").iterdir())
    warm_start.calibrate(
        recipe, [random_pairs(np.random.default_rng(0), photos, recipe.sampling, 1)]
    )
    export_model(recipe.network, recipe.contraction).save(path)
    found, wanted = (create_detector(50, model=each).extract(image) for each in (path, name))
    np.testing.assert_allclose(found.xy, wanted.xy, atol=0.01)
    np.testing.assert_allclose(found.descriptors, wanted.descriptors, atol=0.002)


@pytest.mark.parametrize(
    ("model", "start", "cause"),
    [
        ("fast", "accurate", "layers of this --model"),
        ("accurate", "siamese", "layers of this --model"),
        ("rank-deep", "rank", "needs --model fast or accurate"),
    ],
)
def test_a_model_of_other_layers_is_not_refined(train, model, start, cause):
    with pytest.raises(SystemExit, match=cause):
        train("m", "--model", model, "--refine", start)


def test_weights_on_the_command_line_replace_the_recipes(train):
    def run(name, *weights):
        options = itertools.chain(*(("--weight", each) for each in weights))
        return load_model(train(name, "--steps", "1", *options))

    changed = run("loss", "near_miss=9", "spread = 3")
    assert changed.provenance["weights"] == {"near_miss": 9, "spread": 3}
    same, marked = run("same", "near_miss=1", "spread=3"), run("marks", "border=9")
    assert same.identity == run("plain").identity
    assert len({same.identity, changed.identity, marked.identity}) == 3


@pytest.mark.parametrize(
    ("model", "weight", "cause"),
    [
        ("fast", "closeness=1", "one of .*'near_miss'.*not 'closeness'"),
        ("siamese", "spread=1", "not 'spread'"),
        ("fast", "teacher=-1", "teacher must be at least 0"),
        ("fast", "teacher=inf", "teacher must be at most"),
        ("fast", "teacher=nan", "teacher must be a number"),
    ],
)
def test_a_wrong_weight_is_named(train, model, weight, cause):
    with pytest.raises(SystemExit, match=cause):
        train("m", "--model", model, "--weight", weight)


def test_refining_keeps_the_model_that_it_starts_from(train, tmp_path):
    load_model("fast").save(tmp_path / "m.cvkp")
    with pytest.raises(SystemExit, match="input"):
        train("m", "--refine", str(tmp_path / "m.cvkp"))


def test_a_trained_model_follows_a_quarter_turn_exactly(train, in_floats):
    pipeline = Pipeline(load_model(train("m", "--steps", "5")), CPU)
    grey = photo("astronaut")[:96, 160:256, 1]
    a, b = pipeline.extract([grey, np.rot90(grey, -1)], [None] * 2, Request(20, -np.inf, False))
    np.testing.assert_allclose(b.xy, np.column_stack([95 - a.xy[:, 1], a.xy[:, 0]]), atol=0.01)
    np.testing.assert_allclose((b.angle - a.angle) % 360, 90, atol=0.1)
    np.testing.assert_allclose(b.descriptors, a.descriptors, atol=0.01)


def test_a_model_without_integer_networks_gains_them_and_keeps_its_identity(train, tmp_path, image):
    old = replace(load_model("fast"), programs={})
    old.save(tmp_path / "old.cvkp")
    paths = tmp_path / "old.cvkp", tmp_path / "in", "-o", tmp_path / "new.cvkp", "--cache", tmp_path
    quantize.main([*map(str, paths)])
    new = load_model(tmp_path / "new.cvkp")
    assert (len(new.programs), new.identity, new.provenance) == (4, old.identity, old.provenance)
    a, b = (create_detector(model=tmp_path / f"{n}.cvkp") for n in ("old", "new"))
    keypoints, rows = a.detectAndCompute(image)
    assert np.median(np.linalg.norm(b.compute(image, keypoints)[1] - rows, axis=1)) < 40


def test_validation_pairs_come_with_their_true_homographies(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "PAIRS_PER_PHOTO", 1)
    validation.write_sets([photo("astronaut")], tmp_path)
    for (pair,) in load_sets(tmp_path).values():
        a, b = (cv2.imread(str(path)) for path in (pair.a, pair.b))
        a = cv2.warpPerspective(a, pair.H, b.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
        edges = (cv2.Laplacian(cv2.blur(x[..., 0], (5, 5)), cv2.CV_32F, ksize=5) for x in (a, b))
        assert np.abs(cv2.phaseCorrelate(*edges)[0]).max() < 1


def test_each_siamese_stage_trains_its_own_part(train):
    last = train("m", "--steps", "6", "--model", "siamese")
    paths = last.with_stem("m-descriptor"), last.with_stem("m-scale"), last
    graphs = [load_model(path).graphs for path in paths]
    assert [
        {name for name in ("orientation", "offsets", "descriptor") if before[name] != after[name]}
        for before, after in itertools.pairwise(graphs)
    ] == [{"offsets"}, {"descriptor"}]
    assert [RECIPES["siamese"]().hard_share(p) for p in (0.3, 0.4, 0.7, 1)] == [0, 0.5, 1, 1]
    assert RECIPES["siamese-easy"]().hard_share(0.9) == 0


def test_the_untrained_siamese_network_finds_sifts_keypoints_and_angles(tmp_path):
    recipe, grey = RECIPES["siamese"](), photo("astronaut")[..., 1]
    recipe.network.scoring.variance.fill_(0.002)
    export_model(recipe.network).save(tmp_path / "m.cvkp")
    ours = create_detector(300, model=tmp_path / "m.cvkp").extract(grey)
    sift = cv2.SIFT_create(contrastThreshold=0).detect(grey)
    distances = np.linalg.norm(ours.xy[:, None] - [k.pt for k in sift], axis=2)
    near = distances.min(1) < 0.25 * ours.size
    turns = ours.angle - np.array([k.angle for k in sift])[distances.argmin(1)]
    assert near.mean() > 0.7 and (np.cos(np.radians(turns[near])) > 0.9).mean() > 0.4


@pytest.mark.parametrize("form", ["linear", "nonlinear"])
def test_patch_responses_equal_the_plain_formula(form):
    torch.manual_seed(0)
    response, image = quad.PatchResponse(form), torch.randn(1, 1, 32, 32)
    patch = image[0, 0, 5:22, 10:27]
    standard = (patch - patch.mean()) / (patch.var(correction=0) + 0.05).sqrt()
    sums = (response.filters * standard).sum((1, 2))
    wanted = sums[0] if form == "linear" else (sums + response.bias).relu() @ response.mix
    found = torch.pixel_shuffle(response(image), 4)[0, 0, 13, 18]
    assert found.item() == pytest.approx(wanted.item(), abs=1e-4)


def test_aligned_pairs_train_a_cross_sensor_model(train, tmp_path, capsys):
    for path in (tmp_path / "in").iterdir():
        path.unlink()
    heat = photo("coffee")[..., 0].astype(np.uint16) + 7000
    write_images(tmp_path / "in", {"a_b_RGB.jpg": photo("coffee"), "c_rgb.png": photo("coins")})
    write_images(tmp_path / "in", {"a_b_ir.png": heat})
    with pytest.raises(SystemExit, match=r"c_rgb.png: each scene needs"):
        train("m", "--steps", "2", "--model", "cross-sensor")
    write_images(tmp_path / "in", {"c_ir.tif": heat})
    detector = create_detector(model=train("m", "--steps", "2", "--model", "cross-sensor"))
    assert detector.any_sensor and detector.upright
    assert "c_ir.tif differ in size" in capsys.readouterr().out
    cached = load_photo(next((tmp_path / "cache").glob("*-1-*")))
    assert np.corrcoef(cached.other.ravel(), cached.image[..., 0].ravel())[0, 1] > 0.99


@pytest.mark.parametrize("name", ["fast", "rank-linear", "siamese"])
def test_blank_photos_do_not_break_training(train, tmp_path, name):
    write_images(tmp_path / "in", {n: np.zeros((99, 99), np.uint8) for n in ("a.jpg", "b.png")})
    model = train("m", "--steps", "6", "--model", name)
    assert not create_detector(model=model).detect(np.zeros((99, 99), np.uint8))


def test_a_resumed_run_equals_an_unbroken_one(train, monkeypatch, capsys):
    monkeypatch.setattr(loop, "REPEAT_GAP", 1)
    # With two threads, the worker starts after OpenCV's threads have.
    run = "--steps", "4", "--threads", "2", "--repeats", "1"
    whole = train("whole", *run)
    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 2)
    step, steps = Optimizer.step, []

    def interrupted(*arguments):
        steps.append(step(*arguments))
        if len(steps) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(Optimizer, "step", interrupted)
    with pytest.raises(SystemExit, match="resumes"):
        train("broken", *run)
    with pytest.raises(SystemExit, match="other seed"):
        train("broken", *run, "--seed", "1")
    with pytest.raises(SystemExit, match="other weights"):
        train("broken", *run, "--weight", "spread=1")
    assert train("broken", *run, "--workers", "1").read_bytes() == whole.read_bytes()
    assert "resuming from step 2" in capsys.readouterr().out


def test_a_repeated_batch_is_made_once_and_returns_after_a_gap(train, monkeypatch):
    made, used = [], []
    make, forward = loop.Batches.__getitem__, Recipe.forward

    def making(batches, batch):
        made.append(make(batches, batch))
        return made[-1]

    def using(recipe, rng, pairs, progress):
        used.extend(i for i, each in enumerate(made) if each.images.equal(pairs.images))
        return forward(recipe, rng, pairs, progress)

    monkeypatch.setattr(loop, "REPEAT_GAP", 2)
    monkeypatch.setattr(loop.Batches, "__getitem__", making)
    monkeypatch.setattr(Recipe, "forward", using)
    train("m", "--steps", "8", "--repeats", "1", "--model", "rank-linear")
    assert (used, len(made)) == ([0, 1, 2, 3, 1, 4, 3, 5], 6)


@pytest.mark.gpu
@pytest.mark.parametrize("name", sorted(RECIPES.keys() - {"cross-sensor", "siamese-easy"}))
def test_a_run_on_a_gpu_has_the_losses_of_one_on_the_cpu(train, capsys, name):
    summaries = []
    for device in ("cpu", "cuda"):
        train(device, "--model", name, "--steps", "6", "--rate", "1e-4", "--device", device)
        summary = capsys.readouterr().out.partition("step 6/6:")[2].partition("found")[0]
        summaries.append([float(each) for each in re.findall(r"-?\d+\.\d+", summary)])
    assert summaries[0] and summaries[1] == pytest.approx(summaries[0], rel=0.1, abs=0.05)


def test_training_with_a_teacher_lowers_its_loss(train, tmp_path, monkeypatch, capsys):
    torch.manual_seed(0)
    torch.save(ALIKED("aliked-n16rot").state_dict(), tmp_path / "teacher.pth")
    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 15)
    train("m", "--steps", "30", "--rate", "0.03", "--teacher", str(tmp_path / "teacher.pth"))
    assert all(len(load_photo(path).xy) for path in (tmp_path / "cache").iterdir())
    first, last = (float(part[:5]) for part in capsys.readouterr().out.split("teacher ")[1:])
    assert last < 0.8 * first


def test_crowding_is_the_log_density_of_the_best_points():
    # Three of the best four share a place. Of the rest, one is with them and one is alone.
    xy = torch.tensor([[[0.0, 0], [0, 0], [0, 0], [500, 0], [0, 0], [0, 500]]])
    wanted = np.log(np.array([4, 4, 4, 2, 4, 1]) / 3.5)
    np.testing.assert_allclose(losses.crowding(xy, 4)[0], wanted, atol=1e-6)


def test_each_edge_counts_toward_the_border():
    xy = torch.tensor([[0.0, 100], [100, 199], [199, 0], [100, 100], [100, losses.BORDER_SIGMA]])
    np.testing.assert_allclose(losses.at_border(xy, 200), [1, 1, 2, 0, np.exp(-0.5)], atol=1e-6)


def test_a_near_miss_costs_only_while_it_stands_out_from_the_others():
    near, others = torch.tensor([0.9, 0.4, -0.2]), torch.tensor([0.4, -1, -1], requires_grad=True)
    loss = losses.near_miss_loss(near, others, 20)
    np.testing.assert_allclose(loss, [10, np.log(2), 0], atol=1e-3)
    assert not loss.requires_grad  # Raising the others would be a way to cheat.


@pytest.mark.parametrize("seed", range(5))
def test_warps_invert_and_know_their_rotation(seed):
    rng = np.random.default_rng(seed)
    mild, strong = warps.random_warps(rng, Sampling(), 480, 640)
    xy = torch.tensor(rng.uniform(20, 236, (1, 300, 2))).float()
    back, settled = strong.to_view(strong.to_photo(xy))
    assert (settled & ((back - xy).abs().amax(-1) < 0.3)).float().mean() > 0.85
    angle = mild.upright_angle(xy)
    step = mild.to_photo(xy + torch.stack([angle.cos(), angle.sin()], -1)) - mild.to_photo(xy)
    assert torch.atan2(step[..., 1], step[..., 0]).abs().max() < 0.15


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--steps", "0"], "at least 1"),
        (["--repeats", "8"], "--repeats must be at most 7"),
        (["--teacher", "gone.pth"], "gone.pth"),
        (["--teacher", __file__], "ALIKED"),
    ],
)
def test_errors_name_the_cause(train, arguments, cause):
    with pytest.raises(SystemExit, match=cause):
        train("m", *arguments)
