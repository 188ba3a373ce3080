"""Training part models on generated objects, reading datasets, and the paper's measures."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from scenes import write_images
from toys import toy, write_toys

from cvlearnedkp import create_part_detector
from cvlearnedkp.parts.annotations import Annotated, Viewpoint, read_coco
from cvlearnedkp.parts.crops import Box, crop, crop_matrix, mapped
from cvlearnedkp.parts.pipeline import PartPipeline

torch = pytest.importorskip("torch")
from scipy.io import savemat  # noqa: E402

from benchmarks import part_scores  # noqa: E402
from training.parts import __main__ as training  # noqa: E402
from training.parts import convert, datasets, recipe, views  # noqa: E402
from training.parts.export import export_part_model  # noqa: E402
from training.parts.network import PartNetwork, hypercolumns  # noqa: E402
from training.parts.pairing import pairable  # noqa: E402

QUICK = ["--from-scratch", "--side", "64", "--pairs", "2", "--views", "4"]


def annotated(names="abc", viewpoint=None, xy=((10, 10), (50, 10), (90, 50))):
    return Annotated(Path(), Box(0, 0, 100, 60), tuple(names), np.array(xy, float), viewpoint)


def write_pascal3d(root):
    """Toys 0 to 3 as VOC's train, 4 and 5 as its val, and 6 as ImageNet's."""
    for n in range(7):
        image, (x, y, width, height), parts = toy(n)
        subset, name = ("toy_imagenet", "n6.JPEG") if n == 6 else ("toy_pascal", f"n{n}.jpg")
        write_images(root / "Images" / subset, {name: image})
        anchors = {part: {"location": np.add(xy, 1.0), "status": 1} for part, xy in parts.items()}
        view = {"azimuth": 25.0 * n, "elevation": 5.0, "distance": 20.0 * (n > 0)}
        entry = {
            "class": "toy",
            "bbox": [x + 1, y + 1, x + width, y + height],
            "anchors": {**anchors, "hidden": {"location": [], "status": 2}},
            "viewpoint": {**view, "azimuth_coarse": 345.0, "elevation_coarse": 0.0},
        }
        other = {"class": "person", "bbox": [1, 1, 9, 9], "anchors": [], "viewpoint": []}
        rows = [tuple(each.values()) for each in (entry, other)[: 1 + n % 2]]
        objects = np.empty(len(rows), [(key, object) for key in entry])
        objects[:] = rows
        (folder := root / "Annotations" / subset).mkdir(parents=True, exist_ok=True)
        savemat(folder / f"n{n}.mat", {"record": {"filename": name, "objects": objects}})
    (root / datasets.VOC_SPLITS).mkdir(parents=True)
    (root / datasets.VOC_SPLITS / "train.txt").write_text("n0\nn1\nn2\nn3\n")
    (root / datasets.VOC_SPLITS / "val.txt").write_text("n4\r\nn5\r\n", "utf-8-sig")


def test_a_model_learns_to_find_and_name_new_parts(tmp_path, set_threads, capsys):
    arguments = [str(write_toys(tmp_path, 12)), "-o", str(tmp_path / "toy.cvparts"), *QUICK]
    training.main([*arguments, "--steps", "70"])
    detector, (image, box, wanted) = create_part_detector(tmp_path / "toy.cvparts"), toy(99)
    found = {detector.part_names[k.class_id]: k.pt for k in detector.detect(image, boxes=box)[::-1]}
    np.testing.assert_allclose([found[name] for name in wanted], list(wanted.values()), atol=12)
    training.main([*arguments, "--steps", "70"])
    assert "resuming from step 70" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="other steps"):
        training.main([*arguments, "--steps", "71"])


def test_pascal3d_is_read_trained_on_and_benchmarked(tmp_path, set_threads, monkeypatch, capsys):
    write_pascal3d(tmp_path)
    train, test = (datasets.read_pascal3d(tmp_path, "toy", split) for split in (True, False))
    assert [each.viewpoint.azimuth for each in train] == [150, 345, 25, 50, 75]
    assert (test[1].box, test[1].viewpoint.size) == (tuple(toy(5)[1]), 150)
    assert dict(zip(test[1].names, test[1].xy.tolist(), strict=True)) == toy(5)[2]
    monkeypatch.chdir(tmp_path)
    training.main([".", "--category", "toy", "--steps", "2", *QUICK])
    command = "parts . --category toy --model runs/parts.cvparts --skip-untrained"
    monkeypatch.setattr(sys, "argv", command.split())
    runpy.run_module("benchmarks.parts", run_name="__main__")
    assert "2 objects and 1 pairs" in capsys.readouterr().out
    assert len(json.loads(Path("results/parts.json").read_text())["results"]["Detection"]) == 4


@pytest.mark.parametrize(("backbone", "width"), [("resnet18", 1024), ("vgg16", 3072)])
@torch.no_grad()
def test_the_kernels_gather_the_hypercolumn_that_is_trained(backbone, width):
    torch.manual_seed(0)
    network = PartNetwork(backbone, pretrained=False).eval()
    if backbone == "vgg16":  # Its Conv6 has 100 million weights, and no part in the hypercolumn.
        network.higher, network.scores[2] = torch.nn.MaxPool2d(2), network.scores[1]
    (image, box, parts), pipeline = (
        toy(0),
        PartPipeline(export_part_model(network, 96, [], {}).graph, 96),
    )
    xy, matrix = np.array(list(parts.values())), crop_matrix(Box(*box), 96)
    found = pipeline.describe(pipeline.look(image, Box(*box)), xy)
    _, maps = network(
        network.fixed_features(torch.tensor(crop(image, Box(*box), matrix, 96))[None])
    )
    wanted = hypercolumns(maps, torch.tensor(mapped(matrix, xy))[None])[0]
    assert found.shape == (3, width) and np.linalg.norm(found - wanted.numpy(), axis=1).max() < 0.03


def test_each_loss_is_its_margin_less_the_gap_in_cosine():
    rows = torch.tensor([[[1, 0], [0, 1]], [[0.8, 0.6], [0.6, 0.8]]])
    labels, paired = torch.tensor([[0, -1], [0, 1]]), torch.tensor([[0, 1], [0, 0]]).bool()
    assert recipe.matching_losses(rows, labels, paired)["hinge"] == pytest.approx(0.3 - (0.8 - 0.6))
    # Parts 1 and 2 have no counterparts, and are nearer to each other than to part 0.
    labels = torch.tensor([[0, 1], [0, 2]])
    assert recipe.matching_losses(rows, labels, paired)["lone"] == pytest.approx(0.8 - 0.6 + 0.1)


def test_objects_are_paired_by_the_papers_rule_or_by_shared_parts():
    angles = (0, 0), (5, 0), (22, 359), (320, 10), (70, 0), (22, 20), (22, 0, "bus")
    table = pairable([annotated(viewpoint=Viewpoint(*each)) for each in angles])
    assert table[0].tolist() == [False, False, True, True, False, False, False]
    assert pairable([*map(annotated, ["abc", "abcd", "abd"])])[0].tolist() == [False, True, False]


def test_a_mirrored_view_swaps_sides_and_keeps_its_discs_on_the_parts(tmp_path):
    assert views.can_mirror(["left_eye", "right_eye", "nose"]) and not views.can_mirror(["l_eye"])
    assert views.mirrored(annotated(["Left eye"], Viewpoint(30, 5))).names == ("Right eye",)
    (each,) = read_coco(write_toys(tmp_path, 1))
    view = views.render(np.random.default_rng(0), each, True, 128)
    x, y = np.rint(view.xy).astype(int).T
    assert (
        view.mask[y, x].all() and view.picture[y, x].argmax(1).tolist() == [2, 1, 0] and x[1] > x[2]
    )


def test_the_measures_of_a_known_result():
    truth, axes = annotated(), np.eye(4)
    found = part_scores.Found(np.array([(12, 10), (16, 10), (58, 10), (90, 30)]), "aacc", axes)
    assert part_scores.detection([found], [truth], 0.1) == {"precision": 2 / 4, "recall": 2 / 3}
    assert part_scores.detection([found], [truth], 0.05)["recall"] == 1 / 3
    assert list(part_scores.prediction([found], [truth], 0.1).values()) == [1 / 3, 1 / 4, 1 / 3]
    other = part_scores.Found(truth.xy, "abc", axes[[0, 3, 2]])
    scores = part_scores.matching([found, other], [truth, truth], [(0, 1)], 0.1)
    assert scores == {"precision": 1 / 3, "recall": 1 / 3}


def test_polygons_and_tables_become_keypoints(tmp_path):
    def square(x, y):
        return [x - 5, y - 5, x + 5, y - 5, x + 5, y + 5, x - 5, y + 5]

    shapes = {
        "hood": [square(20, 20)],
        "trunk": [square(90, 20)],
        "wheel": [square(80, 50), square(30, 50)],
    }
    document = {
        "images": [{"id": 1, "file_name": "a.jpg"}],
        "categories": [{"id": name, "name": name} for name in shapes],
        "annotations": [
            {"image_id": 1, "category_id": n, "segmentation": s} for n, s in shapes.items()
        ],
    }
    (tmp_path / "cars.json").write_text(json.dumps(document))
    (tmp_path / "cars.csv").write_text(
        "imgPath,bboxTLX,bboxTLY,bboxBRX,bboxBRY,imgKeyptX,imgKeyptY,keyptClass,azimuthClass,"
        "elevationClass\na.jpg,1,2,30,41,5,6,46,126,8\nbus.jpg,1,2,30,41,5,6,35,0,0\n"
    )
    for suffix in ("json", "csv"):
        convert.main([str(tmp_path / f"cars.{suffix}"), "-o", str(tmp_path / f"out/{suffix}.json")])
    (car,), (tabled,) = (read_coco(tmp_path / f"out/{suffix}.json") for suffix in ("json", "csv"))
    wanted = {"hood": [20, 20], "trunk": [90, 20], "front_wheel": [30, 50], "back_wheel": [80, 50]}
    assert dict(zip(car.names, car.xy.tolist(), strict=True)) == wanted
    assert (car.image.resolve(), car.box) == (tmp_path / "cars/a.jpg", (15, 15, 80, 40))
    assert (tabled.names, tabled.box, tabled.viewpoint[:2]) == (
        ("left_back_wheel",),
        (1, 2, 30, 40),
        (126, 8),
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("imgPath;keyptClass\na.jpg;46\n", "line 1 .* 'keyptClass', between commas"),
        ("imgPath, keyptClass\r\n  \r\n,\r\nbus.jpg, 35\r\na.jpg, x\r\n", "line 5 .*'x'"),
        ("imgPath,keyptClass\n", "no cars"),
    ],
)
def test_a_bad_table_is_named_with_its_line(tmp_path, text, cause):
    (tmp_path / "cars.csv").write_bytes(text.encode("utf-8-sig"))
    with pytest.raises(SystemExit, match=cause):
        convert.main([str(tmp_path / "cars.csv"), "-o", str(tmp_path / "out.json")])
