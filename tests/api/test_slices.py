"""Slices of images against pycocotools on those images alone, and slices of objects against worked examples."""

import numpy as np
import pandas as pd
import pytest

import cocobridge as cb
from tests import synthetic
from tests.scenes import reference
from tests.support import dataset, det, obj, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")


def street(seed=4, images=12):
    gt, results = synthetic.dataset(seed, images=images)
    for number, image in enumerate(gt["images"]):
        image |= {"time": ("day", "night", "dusk")[number % 3], "lux": 10.5 * number, "tags": ["a", "b"][: number % 3]}
        image["file_name"] = f"cam{number % 2}_{number}.jpg"
    return gt, results


def stats_on(gt, results, keep):
    ids = [image["id"] for image in gt["images"] if keep(image)]
    return [None if value == -1 else value for value in reference(gt, results, "bbox", imgIds=ids).stats]


def by_value(result):
    return {each["value"]: each for each in result.to_dict()["slices"]}


def test_a_slice_of_images_is_those_images_alone():
    gt, results = street()
    slices = by_value(cb.evaluate(gt, results, by="time", resamples=0))
    assert list(slices) == ["day", "dusk", "night"]
    for value, each in slices.items():
        assert list(each["metrics"].values()) == pytest.approx(stats_on(gt, results, lambda i, v=value: i["time"] == v))
        assert each["images"] == 4
    assert sum(each["fixed"]["micro"]["fp"] for each in slices.values()) == cb.evaluate(gt, results).fixed.micro.fp


@pytest.mark.parametrize(
    ("where", "keep"),
    [
        ("time=night", lambda image: image["time"] == "night"),
        ({"time": ["day", "dusk"]}, lambda image: image["time"] != "night"),
        ("time!=NIGHT", lambda image: image["time"] != "night"),
        (["lux>=21", "time=d*"], lambda image: image["lux"] >= 21 and image["time"] != "night"),
        ("lux=21..63", lambda image: 21 <= image["lux"] < 63),
        ("tags=b", lambda image: "b" in image["tags"]),
        ("tags=(none)", lambda image: not image["tags"]),
        (r"file_name:^cam(\d)=1", lambda image: image["file_name"].startswith("cam1")),
        ("file_name=cam0_*", lambda image: image["file_name"].startswith("cam0")),
    ],
)
def test_conditions(where, keep):
    gt, results = street()
    assert list(cb.evaluate(gt, results, where=where).metrics.values()) == pytest.approx(stats_on(gt, results, keep))


@pytest.mark.parametrize("by", ["lux", "size", "aspect", "crowding", "class", "area", "file_name:cam."])
def test_slices_cover_the_objects_and_each_name_picks_its_slice(by):
    gt, results = street()
    result = cb.evaluate(gt, results, by=by, resamples=0)
    assert result.slices["objects"].sum() == result.fixed.micro.objects
    assert 1 < len(result.slices) <= 6
    for value, each in by_value(result).items():
        alone = cb.evaluate(gt, results, where=f"{by}={value}")
        assert (alone.metrics, alone.fixed.to_dict()) == (each["metrics"], each["fixed"])


def test_shape_and_place_of_an_object():
    boxes = [(0, 100, 40, 100), (300, 100, 100, 40), (300, 300, 50, 60), (300, 420, 50, 58)]
    result = cb.evaluate(dataset(map(obj, boxes)), [det(boxes[0], 0.9)], by=["aspect", "edge"], resamples=0)
    rows = [["tall", 1, 1], ["square", 2, 0], ["wide", 1, 0], ["near", 2, 1], ["inside", 2, 0]]
    assert result.slices[["value", "objects", "tp"]].to_numpy().tolist() == rows


def test_slices_of_size_and_class_are_cocos_own():
    gt, results = street()
    stats = reference(gt, results, "bbox").stats
    result = cb.evaluate(gt, results, by=["size", "class"], resamples=0)
    slices = by_value(result)
    assert [slices[size]["metrics"]["AP"] for size in ("small", "medium", "large")] == pytest.approx(stats[3:6])
    for row in result.per_class.query("objects > 0").itertuples():
        assert (slices[row.name]["metrics"]["AP"], slices[row.name]["fixed"]["micro"]["fp"]) == (
            pytest.approx(row.AP),
            row.fp,
        )


def test_in_a_slice_of_objects_a_stray_detection_counts_and_one_on_another_object_does_not():
    boxes = [(100 * i, 0, 50, 50) for i in range(4)]
    gt = dataset([obj(box, occluded=number < 2) for number, box in enumerate(boxes)])
    results = [det(boxes[0], 0.9), det(boxes[2], 0.9), det(boxes[3], 0.9), det((0, 200, 50, 50), 0.8)]
    slices = by_value(cb.evaluate(gt, results, by="occluded"))
    counts = {value: [each["fixed"]["micro"][key] for key in ("tp", "fp", "fn")] for value, each in slices.items()}
    assert counts == {"false": [2, 1, 0], "true": [1, 1, 1]}
    assert slices["true"]["few_images"]


def test_every_command_takes_a_condition(tmp_path):
    gt, results = street()
    truth, found = write_json(tmp_path / "gt.json", gt), write_json(tmp_path / "found.json", results)
    where = ["time=night", "size!=small"]
    expected = cb.evaluate(truth, found, where=where)
    assert expected.fixed != cb.evaluate(truth, found).fixed
    cb.convert(truth, found, output=tmp_path / "runs/a.json")
    assert cb.errors(truth, found, where=where).fixed == expected.fixed
    assert cb.diff(truth, found, where=where, against="mmdet").metrics["AP"]["standard"] == expected.metrics["AP"]
    assert cb.tune(truth, found, where=where).validation.micro.objects == expected.fixed.micro.objects
    assert cb.compare(truth, {"a": found, "b": found}, where=where, resamples=0).results["b"].fixed == expected.fixed
    assert cb.runs(tmp_path / "runs", where=where).results["a"].fixed == expected.fixed


def test_the_interval_of_a_slice_holds_its_figure_and_narrows_with_more_images():
    spans = []
    for images in (60, 600):
        night = by_value(cb.evaluate(*street(images=images), by="time"))["night"]
        low, high = night["intervals"]["f1"]
        assert low < night["fixed"]["micro"]["f1"] < high
        spans.append(high - low)
    assert spans[1] < spans[0] / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "tme"}, "no field 'tme'.* time"),
        ({"where": "time=nigth"}, "'nigth' as its time.*'night'"),
        ({"where": "time>3"}, "only with numbers"),
        ({"where": "area>=1e9"}, "No object"),
        ({"where": "size=small", "backend": "pycocotools"}, "slice of objects"),
        ({"where": "night"}, "not a valid condition"),
        ({"where": ["time=day", "time=night"]}, "No image"),
        ({"by": "file_name:("}, "not a regular expression"),
        ({"by": "file_name:drone"}, "matches none of the file names"),
    ],
)
def test_a_mistake_is_a_usage_error(options, message):
    with pytest.raises(cb.OptionError, match=message):
        cb.evaluate(*street(), **options)


def test_attributes_come_from_a_table(cli, tmp_path):
    gt, results = street()
    table = pd.DataFrame({"File Name": [i["file_name"] for i in gt["images"]], "site": ["north", "=south"] * 6})
    expected = stats_on(gt, results, lambda image: image["file_name"].startswith("cam0"))
    for given in (table, table.set_index("File Name"), table.assign(**{"File Name": [i["id"] for i in gt["images"]]})):
        metrics = cb.evaluate(gt, results, attributes=given, where="site=north").metrics
        assert list(metrics.values()) == pytest.approx(expected)

    files = write_json(tmp_path / "gt.json", gt), write_json(tmp_path / "found.json", results)
    table[:-1].to_csv(tmp_path / "sites.csv", index=False, sep=";", encoding="utf-8-sig")
    outcome = cli("evaluate", *files, "--attributes", tmp_path / "sites.csv", "--by", "site")
    assert "no row for 1 image: 'cam1_11.jpg'" in outcome.err
    assert all(value in outcome.out for value in ("=south", "north", "(none)"))
    with pytest.raises(cb.InputError, match=r"several rows for 'cam0_0\.jpg'"):
        cb.evaluate(gt, results, attributes=pd.concat([table, table[:1]]), by="site")


def test_a_range_of_areas_is_a_size():
    gt, results = street()
    assert cb.evaluate(gt, results, where="area<1024").metrics["AP"] == pytest.approx(
        reference(gt, results, "bbox").stats[3]
    )


def test_errors_in_a_slice_keep_their_causes():
    gt, results = street(images=40)
    whole = cb.errors(gt, results)
    for row in whole.per_class.query("wrong_class > 0").itertuples():
        part = cb.errors(gt, results, where=f"class={row.name}")
        assert part.per_class.loc[row.Index].equals(whole.per_class.loc[row.Index])
        assert part.confusion[row.name].equals(whole.confusion[row.name])
        assert part.confusion.loc[row.name].equals(whole.confusion.loc[row.name])
    assert whole.per_class["wrong_class"].any()


def test_fractions_have_no_size():
    gt = dataset([obj((0.1, 0.1, 0.5, 0.5))], size=(1, 1))
    with pytest.raises(cb.OptionError, match="image_dir"):
        cb.evaluate(gt, [], by="size")


def test_a_table_as_people_type_it():
    gt, results = street()
    table = pd.DataFrame({"image_id": [i["id"] for i in gt["images"]], "Site": ["North", "north ", "#N/A"] * 4})
    slices = cb.evaluate(gt, results, attributes=table, by="site", resamples=0).slices
    assert slices[["value", "images"]].to_numpy().tolist() == [["North", 8], ["(none)", 4]]


def weak_at_night(seed, harm):
    gt, results = synthetic.dataset(seed, images=90)
    rng = np.random.default_rng(seed)
    for image in gt["images"]:
        image |= {"time": str(rng.choice(["day", "night"])), "site": int(rng.integers(5)), "lux": rng.random()}
    for each in gt["annotations"]:
        each["occluded"] = bool(rng.random() < 0.3)
    night = {image["id"] for image in gt["images"] if image["time"] == "night"}
    return gt, results, [each for each in results if each["image_id"] not in night or rng.random() > harm]


def test_errors_names_the_weak_slice_and_no_random_one():
    gt, _, harmed = weak_at_night(0, 0.6)
    first = cb.errors(gt, harmed).weakest_slices.iloc[0]
    assert (first["by"], first["value"]) == ("time", "night")
    assert first["figure"] == cb.evaluate(gt, harmed, where="time=night").fixed.micro.f1
    for seed in range(8):
        gt, results, _ = weak_at_night(seed, 0)
        assert not {"time", "site", "lux", "occluded"} & set(cb.errors(gt, results).weakest_slices["by"])


def test_compare_shows_where_a_run_lost(cli, tmp_path):
    gt, results, harmed = weak_at_night(0, 0.6)
    files = [write_json(tmp_path / f"{name}.json", each) for name, each in (("gt", gt), ("a", results), ("b", harmed))]
    rows = cli("compare", *files, "--by", "time", "--resamples", 100, "--json").json["slices"]
    assert {row["value"]: row["verdict"] for row in rows if row["metric"] == "AP"} == {"day": "same", "night": "worse"}
    assert "b.json against a.json, by time" in cli("compare", *files, "--by", "time", "--resamples", 0).out


def test_compare_names_the_image_with_new_false_positives(cli, tmp_path):
    gt = dataset([obj((0, 0, 50, 50), image=number) for number in (1, 2, 3)], images=3)
    old = [det((0, 0, 50, 50), 0.9, image=number) for number in (1, 2, 3)] + [det((200, 0, 50, 50), 0.9, image=3)]
    new = [
        *old[:3],
        det((202, 0, 50, 50), 0.8, image=3),
        *(det((30 * i, 200, 20, 20), 0.7, image=2) for i in range(20)),
    ]
    rows = cb.compare(gt, [old, new], resamples=0).per_image
    assert rows[["image_id", "new_fp", "fixed_fp", "lost"]].to_numpy().tolist() == [[2, 20, 0, 0]]
    files = [write_json(tmp_path / f"{number}.json", each) for number, each in enumerate((gt, old, new))]
    assert "img2.jpg" in cli("compare", *files, "--resamples", 0).out


def test_an_interval_holds_its_ap_where_classes_are_rare():
    """Each of 150 classes has one object that is found, ranked below a false alarm on another image."""
    boxes, count = ((0, 0, 50, 50), (99, 99, 50, 50)), 150
    gt = dataset([obj(boxes[0], n, n) for n in range(1, count + 1)], [f"c{n}" for n in range(count)], images=count)
    found = [det(boxes[0], 0.5, n, n) for n in range(1, count + 1)]
    found += [det(boxes[1], 0.9, n, n % count + 1) for n in range(1, count + 1)]
    row = cb.evaluate(gt, found, by="crowding").slices.iloc[0]
    assert row["AP_low"] < row["AP"] == 0.5 < row["AP_high"]
