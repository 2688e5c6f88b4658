"""Classes go by name where names are known, else by the format's rule, else by the evidence of the boxes."""

import pytest

from cocobridge import InputError
from tests import synthetic
from tests.formats.reading import Read
from tests.formats.structured_samples import ultralytics_records
from tests.support import SHARED, dataset, det, needs_shared, obj, read_json, write_json

BOX = (10, 10, 20, 20)
GAPS = dataset([]) | {"categories": [{"id": 7, "name": "cat"}, {"id": 2, "name": "Hot dog"}, {"id": 4, "name": "é"}]}


def classes(gt, *keys, **options):
    return Read(gt, [det(BOX, 0.9, key) for key in keys], **options).classes


def with_names(gt, numbers, names, **options):
    found = {"boxes": [BOX] * len(numbers), "scores": [0.9] * len(numbers), "labels": numbers, "label_names": names}
    return Read(gt, found, **options).classes


@pytest.mark.parametrize(("rule", "expected"), [("ids", 2), ("index", 7), ("index+1", 4), ("listed", 4)])
def test_rules(rule, expected):
    assert classes(GAPS, 2, "2", labels=rule) == [expected, expected]


def test_names_ignore_case_underscores_and_unicode_form():
    assert classes(GAPS, "CAT", "hot_dog", "e\u0301", "\uff43at") == [7, 2, 4, 7]


def test_names_option_says_what_numbers_mean():
    assert classes(GAPS, 0, 1, names=["cat", "é"]) == [7, 4]
    assert classes(GAPS, 1, 2, names=["cat", "é"], labels="index+1") == [7, 4]
    assert Read(GAPS, [det(BOX, 0.9, 2)], names=["cat", "é"]).codes == ["unknown-class"]


def test_an_unknown_name_is_settled_by_each_option_in_its_message():
    with pytest.raises(InputError, match=r"the given list has 1 class name that .* not have: 'kitten'.* OLD=NEW"):
        classes(GAPS, "é", "kitten")
    assert classes(GAPS, "é", "kitten", class_map="kitten=cat") == [4, 7]
    assert classes(GAPS, "é", "kitten", class_map="kitten=") == [4]
    assert classes(GAPS, "é", "kitten", class_map="*=") == [4]
    with pytest.raises(InputError, match="pass labels='ids'"):
        with_names(GAPS, [7], ["Katze"])
    assert with_names(GAPS, [7], ["Katze"], labels="ids") == [7]


def test_class_map_takes_numbers_and_checks_its_target():
    assert classes(GAPS, 0, 1, class_map={0: 7, 1: "hot dog"}) == [7, 2]
    with pytest.raises(InputError, match="not match exactly one class name or id"):
        classes(GAPS, 0, class_map="0=bird")


def test_a_name_that_two_classes_share_needs_the_number():
    gt = dataset([], names=["crane", "crane", "Crane"])
    assert with_names(gt, [2, 1], ["crane", "Crane"]) == [2, 3]
    with pytest.raises(InputError, match="several classes called 'crane', with the ids 1, 2"):
        classes(gt, "crane")
    assert classes(gt, "crane", class_map="crane=2") == [2]


def test_stand_in_names_are_passed_over():
    assert with_names(GAPS, [2, 7], ["LABEL_2", "LABEL_7"]) == [2, 7]
    assert with_names(dataset([], names=["0", "1"]), [1, 2], ["cat", "dog"]) == [1, 2]
    assert with_names(dataset([], names=["1", "0"]), [1, 2], ["0", "1"]) == [2, 1]


def test_digits_beside_letters_are_names():
    assert classes(dataset([], names=["0", "1", "A"]), "1", "A") == [2, 3]


@pytest.mark.parametrize("written", ["id", "name"])
def test_classes_called_by_digits_go_by_the_evidence(written):
    objects = [obj((30 * place, 0, 20, 20), 2 + place % 2) for place in range(12)]
    records = [each | {"score": 0.9, "category_id": str(each["category_id"] - (written == "name"))} for each in objects]
    found = Read(dataset(objects, names=["0", "1", "2", "3"]), records)
    assert (found.classes, found.codes) == ([each["category_id"] for each in objects], [])


@pytest.mark.parametrize("file_name", [True, False])
@pytest.mark.parametrize(("first", "words"), [(1, "index from 1"), (0, "index from 0"), (None, "category id")])
def test_ultralytics_numbering_is_told_from_the_boxes(tmp_path, first, words, file_name):
    """Only classes that are valid under every numbering are detected, so their range tells nothing."""
    gt = synthetic.ground_truth(3, images=30, classes={id_: f"c{id_}" for id_ in (2, 3, 4, 5, 6, 7, 8)})
    detections = [each for each in synthetic.detections(gt, 3) if each["category_id"] in (4, 5, 6)]
    records = ultralytics_records(gt, detections, first)
    for record in [] if file_name else records:
        del record["file_name"]
        record |= {"score": round(record["score"], 5), "bbox": [round(float(x), 3) for x in record["bbox"]]}
    found = Read(gt, write_json(tmp_path / "predictions.json", records))
    assert (found.classes, found.codes) == ([each["category_id"] for each in detections], [])
    assert f"classes by {words}" in found.mapping


def test_ultralytics_numbering_that_cannot_be_told_is_warned_of():
    gt = dataset([obj(BOX, 1)], names=["cat", "dog", "cow"])
    records = ultralytics_records(gt, [det((300, 300, 9, 9), 0.9, 2)])
    assert (Read(gt, records).classes, Read(gt, records).codes) == ([2], ["ambiguous-classes"])
    settled = Read(gt, records, labels="index")
    assert (settled.classes, settled.codes) == ([3], [])


def test_ultralytics_numbering_is_not_in_doubt_when_the_last_class_occurs():
    gt = dataset([obj(BOX, 1)])
    assert Read(gt, ultralytics_records(gt, [det((300, 300, 9, 9), 0.9, 2)])).codes == []


@needs_shared
def test_real_coco_ids_against_contiguous_classes():
    """Validation on COCO writes COCO's ids, while its YOLO labels number the classes from 0."""
    folder = SHARED / "frameworks/coco100"
    gt = read_json(folder / "gt.json")
    path = folder / "ultralytics/val_as_coco/predictions.json"
    index = {category["id"]: place for place, category in enumerate(gt["categories"])}
    gt["categories"] = [category | {"id": index[category["id"]]} for category in gt["categories"]]
    gt["annotations"] = [each | {"category_id": index[each["category_id"]]} for each in gt["annotations"]]
    found = Read(gt, path)
    assert (found.classes, found.codes) == ([index[record["category_id"]] for record in read_json(path)], [])


def test_results_saved_as_a_data_set_go_by_their_own_names():
    results = dataset([det(BOX, 0.9, 1, 1), det(BOX, 0.8, 2, 2)], names=["dog", "cat"], images=2)
    results["images"] = [{"id": 1, "file_name": "img2.jpg"}, {"id": 2, "file_name": "img1.jpg"}]
    found = Read(dataset([], images=2), results)
    assert (found.images, found.classes) == ([2, 1], [2, 1])
    unnamed = dataset([], images=2) | {"images": [{"id": 1}, {"id": 2}]}
    assert Read(unnamed, results).images == [1, 2]


@pytest.mark.parametrize(
    ("options", "change"),
    [
        ({"box_format": "xyxy"}, lambda x, y, w, h: [x, y, x + w, y + h]),
        ({"relative": True}, lambda x, y, w, h: [x / 640, y / 480, w / 640, h / 480]),
        ({"input_size": "320x120"}, lambda x, y, w, h: [x / 2, y / 4, w / 2, h / 4]),
    ],
)
def test_the_vote_places_boxes_as_the_options_say(options, change):
    objects = [obj((100 + 30 * place, 200, 20, 20), 2 + place % 2) for place in range(12)]
    gt = dataset(objects, names="abcd")
    records = ultralytics_records(gt, [each | {"score": 0.9} for each in objects], 0)
    found = Read(gt, [each | {"bbox": change(*each["bbox"])} for each in records], **options)
    assert found.classes == [each["category_id"] for each in objects]
