"""Images are found by id, file name, the end of a path or stem, and never by a guess that could be wrong."""

import unicodedata

import pytest

from cocobridge import InputError, evaluate
from tests.formats.reading import Read
from tests.support import dataset, det, obj

BOX = (10, 10, 20, 20)


def named(*file_names, objects=()):
    gt = dataset(objects, images=len(file_names))
    for image, name in zip(gt["images"], file_names, strict=True):
        image["file_name"] = name
    return gt


def read(gt, *keys, **options):
    return Read(gt, [det(BOX, 0.9, image=key) for key in keys], **options)


@pytest.mark.parametrize(
    ("key", "file_names"),
    [
        (2, ["a.jpg", "b.jpg"]),
        ("2", ["a.jpg", "b.jpg"]),
        ("b.jpg", ["a.jpg", "b.jpg"]),
        ("b", ["a.jpg", "val/b.jpg"]),
        ("b.png", ["a.jpg", "b.jpg"]),
        ("b.png", ["b.jpg", "b.png"]),
        ("B.JPG", ["a.jpg", "b.jpg"]),
        ("B.jpg", ["b.jpg", "B.jpg"]),
        ("B", ["b.jpg", "B.jpg"]),
        ("/data/night/1.jpg", ["day/1.jpg", "night/1.jpg"]),
        ("night/1", ["day/1.jpg", "night/1.jpg"]),
        ("night/1.png", ["day/1.png", "night/1.jpg"]),
        ("/data/1.jpg", ["day/1.jpg", "1.jpg"]),
        ("D:\\My data\\night\\1.jpg", ["day/1.jpg", "night/1.jpg"]),
        ("../night/1.jpg", ["day\\1.jpg", "night\\1.jpg"]),
        ("night_1", ["val/day/1.jpg", "val/night/1.jpg"]),
        ("2007_000027", ["2007000027.jpg", "2007_000027.jpg"]),
        ("frame.001", ["frame.jpg", "frame.001.jpg"]),
        ("frame.left", ["frame.jpg", "frame.left.jpg"]),
        ("a_jpg.rf.0f3c.jpg", ["a_jpg.rf.77aa.jpg", "a_jpg.rf.0f3c.jpg"]),
        (unicodedata.normalize("NFD", "café"), ["cafe.jpg", "café.jpg"]),
        ("街道", ["a.jpg", "街道.JPG"]),
        (357, ["a.jpg", "000357.jpg"]),
        ("0357", ["357.jpg", "0357.jpg"]),
        ("000002.jpg", ["val2014_000001.jpg", "val2014_000002.jpg"]),
        ("000002.jpg", ["", ""]),
    ],
)
def test_the_second_image_is_found(key, file_names):
    assert read(named(*file_names), key).images == [2]


@pytest.mark.parametrize(
    ("key", "file_names"),
    [
        (2007000027, ["2007_000027.jpg"]),
        ("2007_000027", ["2007000027.jpg"]),
        ("frame.002", ["frame.jpg", "frame.001.jpg"]),
        ("1.jpg", ["101.jpg"]),
        ("", ["", ""]),
    ],
)
def test_a_name_that_only_looks_alike_is_refused(key, file_names):
    with pytest.raises(InputError, match=r"record 1: image .* is not in the ground truth"):
        read(named(*file_names), key)


@pytest.mark.parametrize("names", [("day/x.jpg", "night/x.jpg"), ("x.jpg", "x.png"), ("day/x.jpg", "x.jpg")])
def test_a_shared_stem_is_settled_by_the_image_list(names):
    with pytest.raises(InputError, match=f"could be '{names[0]}' or '{names[1]}'. Pass `image_list`"):
        read(named(*names), "x")
    assert read(named(*names), "x", image_list=[names[1]]).images == [2]
    assert read(named(*names), "x", image_list=[1]).images == [1]


def test_a_shared_stem_does_not_fall_back_to_ids():
    with pytest.raises(InputError, match="could be"):
        read(named("day/1.jpg", "night/1.jpg"), 1, format="ultralytics")


def test_two_images_are_not_merged_into_one():
    gt = named("day/x.jpg")
    with pytest.raises(InputError, match=r"'day/x\.jpg' and 'night/x\.jpg' both match the same"):
        read(gt, "day/x.jpg", "night/x.jpg")
    assert read(gt, "day/x.jpg", "C:\\day\\x.jpg", "x").images == [1, 1, 1]


def test_listed_images_count_as_seen():
    assert read(named("a.jpg", "b.jpg", "c.jpg"), 1, image_list=["c.jpg"]).seen == [1, 3]


def test_a_listed_image_must_exist():
    with pytest.raises(InputError, match=r"`image_list` entry 2: image 'z\.jpg'"):
        read(named("a.jpg"), 1, image_list=["a.jpg", "z.jpg"])


def shuffled_numbers(count):
    """Image `i` has the stem `i + 1`, the last one 1, and each an object in a place of its own."""
    stems = [*range(2, count + 1), 1]
    boxes = [(25 * place, 0, 20, 20) for place in range(count)]
    gt = named(*(f"{stem}.jpg" for stem in stems), objects=[obj(box, image=i) for i, box in enumerate(boxes, 1)])
    return gt, stems, boxes


@pytest.mark.parametrize("count", [2, 20])
def test_stems_in_coco_results_are_ids_with_a_warning_whose_fix_works(count):
    gt, stems, boxes = shuffled_numbers(count)
    by_stem = [det(box, 0.9, image=stem) for box, stem in zip(boxes, stems, strict=True)]
    found = Read(gt, by_stem)
    assert (found.images, found.codes) == (stems, ["ambiguous-image-ids"])
    fixed = Read(gt, by_stem, **found.detections.findings[0].fix)
    assert (fixed.images, fixed.codes) == (list(range(1, count + 1)), [])


def test_ids_that_are_also_stems_stay_quiet():
    gt, _, boxes = shuffled_numbers(20)
    found = Read(gt, [det(box, 0.9, image=image) for image, box in enumerate(boxes, 1)])
    assert (found.images, found.codes) == (list(range(1, 21)), [])


@pytest.mark.parametrize("way", ["id", "file name"])
def test_numbers_in_an_image_list_go_by_the_evidence(way):
    gt, stems, boxes = shuffled_numbers(20)
    outputs = [{"boxes": [[x, 0, x + 20, 20]], "scores": [0.9], "labels": [1]} for x, *_ in boxes]
    found = Read(gt, outputs, image_list=[str(key) for key in (range(1, 21) if way == "id" else stems)])
    assert found.images == list(range(1, 21))
    assert f"images by {way} in the image list" in found.mapping


def test_one_unknown_stem_does_not_turn_the_rest_into_ids():
    gt, stems, boxes = shuffled_numbers(20)
    gt["images"][-1]["file_name"] = "99.jpg"
    with pytest.raises(InputError, match="record 20: image 1 is not in the ground truth"):
        Read(gt, [det(box, 0.9, image=stem) for box, stem in zip(boxes, stems, strict=True)], format="ultralytics")


def test_libreyolo_on_yolo_labels_counts_images_and_classes_from_0():
    gt = named("b.jpg", "a.jpg", objects=[obj(BOX, 1, image=2), obj(BOX, 2, image=1)])
    records = [det(BOX, 0.9, 0, image=0), det(BOX, 0.9, 1, image=1)]
    with pytest.raises(InputError, match="format='libreyolo'"):
        Read(gt, records)
    found = Read(gt, records, format="libreyolo")
    assert (found.images, found.classes, found.codes) == ([2, 1], [1, 2], [])


@pytest.mark.parametrize(
    ("key", "file_names"),
    [
        ("B.JPG", ["a.jpg", "val/b.jpg"]),
        ("D:\\data\\night\\1.jpg", ["day/1.jpg", "night/1.jpg"]),
        ("night_1", ["day/1.jpg", "night/1.jpg"]),
        ("357", ["000001.jpg", "000357.jpg"]),
        ("frame.left", ["frame.right.jpg", "frame.left.jpg"]),
        ("run/a.jpg", ["x/a.jpg", "a.jpg"]),
        ("run/A.jpg", ["a.jpg", "A.jpg"]),
    ],
)
def test_the_other_tasks_find_images_by_the_same_rules(key, file_names):
    truth = dict(zip(file_names, ["cat", "dog"], strict=True))
    assert evaluate(truth, {key: "dog"}, task="classify", images="predicted").metrics["accuracy_top1"] == 1


@pytest.mark.parametrize(("key", "file_name"), [("dog/1.jpg", "cat/1.jpg"), ("frame", "frame.left.jpg")])
def test_the_other_tasks_take_no_image_of_another_folder_or_stem(key, file_name):
    with pytest.raises(InputError, match="is named like one"):
        evaluate({file_name: "cat"}, {key: "cat"}, task="classify")
