"""Every file and option that is given is used or reported, and exports are read in the folders that they come in."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

import cocobridge as cb
from cocobridge._io.files import lines as number_lines
from cocobridge._io.files.image_files import ImageFolder, image_size
from cocobridge._io.files.lists import read_names
from cocobridge._io.files.markup import load_yaml
from cocobridge._io.files.source import Source
from cocobridge._io.mapping.file_names import Name
from tests.formats.reading import Read, truth, unmapped
from tests.formats.text_samples import voc_object, write, write_image
from tests.support import dataset, det, obj, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
on_linux = pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs links, letter case and any bytes")

LABEL, BOX = "1 0.3 0.4 0.2 0.4", [20, 10, 20, 20]


def codes(found):
    return [warning.code for warning in found.findings]


@pytest.fixture
def root(tmp_path):
    """A YOLO data set with the images `a` and `b` in val and `c` in train, and perfect predictions in `run`."""
    root = tmp_path / "set"
    for name in ("val/a", "val/b", "train/c"):
        write_image(root / f"images/{name}.jpg")
        write(root / f"labels/{name}.txt", LABEL)
    for name in "ab":
        write(root / f"run/labels/{name}.txt", f"{LABEL} 0.9")
    write(root / "val.txt", "./images/val/a.jpg", "./images/val/b.jpg")
    write(root / "data.yaml", "train: images/train", "val: images/val", "names: [cat, dog]")
    return root


def describe(root, *lines):
    return write(root / "data.yaml", *lines, "names: [cat, dog]")


@on_linux
@pytest.mark.parametrize("split", ["images/val", "val.txt"])
@pytest.mark.parametrize("link", ["labels/val/a.txt", "labels/val", "labels", "run/labels/a.txt", "run/labels"])
def test_a_broken_link_is_refused(root, tmp_path, split, link):
    (root / link).rename(tmp_path / "store")
    (root / link).symlink_to(tmp_path / "store")
    assert cb.evaluate(describe(root, f"val: {split}"), root / "run").fixed.micro.tp == 2
    (tmp_path / "store").rename(tmp_path / "moved")
    with pytest.raises(FileNotFoundError, match=f"{link} is a link to .*store, which does not exist"):
        cb.evaluate(root, root / "run")


@on_linux
def test_a_broken_link_among_mot_sequences(tmp_path):
    write(tmp_path / "A.txt", "1,1,0,0,9,9,1,1,1")
    (tmp_path / "B.txt").symlink_to("gone")
    with pytest.raises(FileNotFoundError, match=r"B\.txt is a link"):
        truth(tmp_path, gt_format="mot")


@on_linux
def test_a_broken_link_among_shards_xml_files_or_images(root, tmp_path):
    write(tmp_path / "shards/0.json", "[]")
    write(tmp_path / "voc/a.xml", "<annotation>", voc_object("cat", [1, 2, 3, 4]), "</annotation>")
    for link in ("shards/1.json", "voc/0.xml", "set/images/val/unlabelled.jpg"):
        (tmp_path / link).symlink_to("gone")
    assert codes(truth(root)) == ["images-absent"]
    with pytest.raises(FileNotFoundError, match=r"1\.json is a link"):
        cb.evaluate(root, tmp_path / "shards")
    with pytest.raises(FileNotFoundError, match=r"0\.xml is a link"):
        truth(tmp_path / "voc")


@on_linux
@pytest.mark.parametrize("split", ["images/val", "val.txt", "[images/val/a.jpg, images/val/b.jpg]"])
def test_label_files_are_accounted_for(root, split):
    describe(root, f"val: {split}")
    (root / "labels/val/a.txt").rename(root / "labels/val/A.txt")
    assert (len(truth(root)), codes(truth(root))) == (2, ["letter-case"])
    (root / "labels/val/A.txt").rename(root / "images/val/a.txt")
    assert (len(truth(root)), codes(truth(root))) == (1, ["labels-unused"])
    write(root / "labels/val/a.txt", LABEL, LABEL)
    assert (len(truth(root)), codes(truth(root))) == (3, ["labels-unused"])
    write(root / "labels/val/a.txt", LABEL)
    write(root / "images/val/credits.txt", "Photos of 2024")
    assert (len(truth(root)), codes(truth(root))) == (2, [])


@on_linux
def test_a_linked_split(root, tmp_path):
    other = tmp_path / "other"
    (other / "images").mkdir(parents=True)
    (other / "images/val").symlink_to(root / "images/val")
    assert (len(truth(describe(other, "val: images/val"))), codes(truth(other))) == (2, [])
    write(other / "labels/val/a.txt", LABEL)
    assert (len(truth(other)), codes(truth(other))) == (1, ["labels-unused"])


@pytest.mark.parametrize(
    ("lines", "replaced"),
    [
        (["val: v2/images/val"], True),
        (["path: v2", "val: images/val"], True),
        (["path: ../set2", "val: images/val"], True),
        (["val: {root}/v2/images/val"], True),
        (["path: /another/machine", "val: v2/images/val"], True),
        (["path: ../datasets/pets", "val: images/val"], False),
        (["path: D:\\pets", "val: images/val"], False),
        (["val: set/images/val"], False),
        (["path: null", "val: images/val", "test: ~", "kpt_shape: null"], False),
        (["base: &base {{val: images/val, path: v2}}", "<<: *base", "path: ."], False),
    ],
)
def test_a_path_that_could_be_another_data_set_is_reported(root, lines, replaced):
    gt = truth(describe(root, *(line.format(root=root) for line in lines)))
    assert (gt.images.file_names, codes(gt)) == (("a.jpg", "b.jpg"), ["path-replaced"] if replaced else [])


def test_yaml_merges_as_pyyaml_does(tmp_path):
    import yaml

    text = "a: &a {x: p, y: q}\nb: &b {<<: {w: u}, y: r, z: s}\nc: {z: t, <<: [*a, *b]}"
    assert load_yaml(Source(write(tmp_path / "a.yaml", text))) == yaml.safe_load(text)


@pytest.mark.parametrize("first", ["# my classes", "#classes", "// v2", "classes", "Class Name", "class_name", "Pets:"])
def test_a_comment_or_header_is_no_class(tmp_path, first):
    assert read_names(write(tmp_path / "classes.txt", first, "#", "#1", "names")) == {0: "#", 1: "#1", 2: "names"}


def test_a_first_name_that_may_be_a_header(root):
    write(root / "labels/val/classes.txt", "name", "cat", "dog")
    assert codes(truth(root / "labels/val")) == ["names-header"]
    write(root / "labels/val/classes.txt", "name", "address")
    assert codes(truth(root / "labels/val")) == []


@pytest.mark.parametrize("names", ["valid/_darknet.labels", "obj.names", "valid.names"])
def test_darknet_names(tmp_path, names):
    write_image(tmp_path / "valid/a.jpg")
    write(tmp_path / "valid/a.txt", LABEL)
    write(tmp_path / names, "cat", "dog")
    assert truth(tmp_path).classes.names == truth(tmp_path / "valid").classes.names == ("cat", "dog")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"image_list": [1], "images": "predicted"}, "has 1 more, such as 'img2.jpg', which are scored too"),
        ({"image_list": [1, 2]}, "names 2 of the 3 images"),
        ({"split": "test"}, "has no splits"),
        ({"image_dir": "nowhere"}, "nowhere is not a folder"),
        ({"sigmas": [0.1]}, "applies only to keypoints"),
        ({"image_list": [1, 2], "images": "predicted"}, None),
        ({"image_list": [1, 2, 3]}, None),
    ],
)
def test_an_option_without_effect_is_reported(options, said):
    gt = dataset([obj(BOX), obj(BOX, image=2)], images=3)
    result = cb.evaluate(gt, [det(BOX, 0.9), det(BOX, 0.8, image=2)], **options)
    assert [(each.code, said in each.message) for each in result.warnings] == (
        [("option-unused", True)] if said else []
    )


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("objects", [1, 2, 5])
def test_a_second_run_in_the_same_files(tmp_path, order, objects):
    def run(shift):
        return [f"0 {0.1 + 0.2 * n + shift} 0.5 0.1 0.2 {0.9 - 0.1 * n + shift}" for n in range(objects)][::order]

    for runs, expected in ((run(0), []), (run(0) + run(0.002), ["appended-runs"])):
        for name in "abc":
            write(tmp_path / f"labels/{name}.txt", *runs)
        assert codes(unmapped(tmp_path)) == expected


def test_unordered_lines_with_repeats_are_one_run(tmp_path):
    rng = random.Random(0)
    for image in range(40):
        lines = [f"{n % 2} {0.2 + n % 4 / 5 + rng.random() / 50} 0.5 0.1 0.2 {rng.random()}" for n in range(image)]
        write(tmp_path / f"labels/{image}.txt", *lines)
    assert codes(unmapped(tmp_path)) == []


def test_polygons_of_images_without_a_digit_are_not_voc(tmp_path):
    write(tmp_path / "labels/cat.txt", "0 0.2 0.2 0.4 0.2 0.4 0.6 0.9")
    assert unmapped(tmp_path).format == "yolo"


def test_one_huge_class_number_lists_one_class(root):
    write(root / "labels/val/a.txt", "99999 0.3 0.4 0.2 0.4")
    write(root / "run/labels/a.txt", "99999 0.3 0.4 0.2 0.4 0.8")
    assert truth(root / "labels/val").classes.names == ("0", "1", "99999")
    assert Read(root / "labels/val", root / "run").classes == [100_000, 2]


def test_images_of_one_name_are_not_compared_pair_by_pair(tmp_path, monkeypatch):
    names = [f"case{number}/image.jpg" for number in range(30)]
    gt = dataset([obj(BOX)], images=len(names))
    for entry, name in zip(gt["images"], names, strict=True):
        entry["file_name"] = name
        write(tmp_path / name)
    monkeypatch.delattr(Name, "shared_folders")
    assert Read(gt, [det(BOX, 0.9, image=f"/data/{name}") for name in names]).images == list(range(1, 31))
    assert list(map(ImageFolder(tmp_path).find, names)) == [tmp_path / name for name in names]


def test_quick_and_careful_reading_of_numbers_agree(tmp_path, monkeypatch):
    texts = ["0 1e-05 -0.5\r\n1 2\r\n", "", "3 0.1 0.30000000000000004", "\n# note\n4  .5\t6.\n\n7,8\n", "9 10\n11\n"]
    for index, text in enumerate(texts):
        (tmp_path / f"{index}.txt").write_bytes(text.encode())
    files = [(tmp_path / f"{index}.txt", str(index)) for index in range(len(texts))]
    for batch in (1, 30, 1000):
        monkeypatch.setattr(number_lines, "_BATCH_BYTES", batch)
        stems, where, values, counts = number_lines.read_numbers(files)
        assert values.tolist() == [0, 1e-5, -0.5, 1, 2, 3, 0.1, 0.1 + 0.2, 4, 0.5, 6, 7, 8, 9, 10, 11]
        assert (stems, counts.tolist()) == (list("01234"), [3, 2, 3, 3, 2, 2, 1])
        assert (where.file.tolist(), where.line.tolist()) == ([0, 0, 2, 3, 3, 4, 4], [1, 2, 1, 3, 5, 1, 2])


def test_pillows_size_guard_is_never_lifted(tmp_path, monkeypatch):
    paths = [write_image(tmp_path / f"a.{suffix}") for suffix in ("jpg", "png", "bmp", "tif")]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with ThreadPoolExecutor(4) as pool:
        seen = set(pool.map(lambda path: (image_size(path), Image.MAX_IMAGE_PIXELS), paths * 40))
    assert seen == {((100, 50), 10)}
    with pytest.raises(cb.InputError, match="not in any known format"):
        cb.evaluate(dataset([obj(BOX)]), paths[1])


@on_linux
def test_a_latin_1_file_name(root, cli):
    for old in ("images/val/a.jpg", "labels/val/a.txt", "run/labels/a.txt"):
        (root / old).rename((root / old).with_stem(os.fsdecode(b"caf\xe9")))
    assert cli("evaluate", root, root / "run", "--json").json["metrics"]["AP"] == pytest.approx(1)
    assert cli("convert", root, "-o", root.parent / "gt.json").code == 0
    assert [image["file_name"] for image in read_json(root.parent / "gt.json")["images"]] == ["b.jpg", "café.jpg"]


@pytest.fixture(params=["{}/_annotations.coco.json", "annotations/instances_{}.json"], ids=["roboflow", "cvat"])
def export(request, tmp_path):
    """An export whose splits each have one image, called after the split."""
    for split in ("train", "valid", "test"):
        gt = dataset([obj(BOX)], size=(100, 50))
        gt["images"][0]["file_name"] = f"{split}_1.jpg"
        write_json(write(tmp_path / "export" / request.param.format(split)), gt)
        write_image(tmp_path / "export" / ("images" if "instances" in request.param else "") / f"{split}/{split}_1.jpg")
    write(tmp_path / "export/README.roboflow.txt", "Exported on May 1, 2024 at 9:00 AM", "Resize to 640x640")
    return tmp_path / "export"


def test_an_export_that_holds_coco_files(export, tmp_path):
    for split, name in ((None, "valid"), ("val", "valid"), ("train", "train"), ("Test", "test")):
        assert truth(export, split=split).images.file_names == (f"{name}_1.jpg",)
    with pytest.raises(FileNotFoundError, match="no COCO file for the split 'fold1'"):
        truth(export, split="fold1")
    assert cb.evaluate(export, [det(BOX, 0.9)], split="test").warnings == ()
    cb.convert(export, output=tmp_path / "yolo", to="yolo", split="test")
    assert (tmp_path / "yolo/images/test/test_1.jpg").is_file()
    run = cb.convert(export, [det(BOX, 0.9)], output=tmp_path / "runs/a.json", split="test", train_annotations=export)
    assert read_json(run.sidecar)["train_annotations"]["options"] == {"split": "train"}


def test_the_split_that_holds_the_images_is_named(export, root):
    with pytest.raises(cb.InputError, match=r"in another split of the data set. Give .*export.*test"):
        cb.evaluate(export, [det(BOX, 0.9, image="test_1.jpg")])
    with pytest.raises(cb.InputError, match=r"in another split of the data set. Pass split='train'"):
        cb.evaluate(root, [det(BOX, 0.9, image="c")])


VOC_FILE = f"<annotation>{voc_object('cat', [20, 10, 40, 30])}</annotation>"
ONE_IMAGE = {
    "xml": VOC_FILE,
    "csv": "filename,class,xmin,ymin,xmax,ymax\nNAME.jpg,cat,20,10,40,30",
    "json": '[{"image": "NAME.jpg", "annotations": [{"label": "cat", '
    '"coordinates": {"x": 30, "y": 20, "width": 20, "height": 20}}]}]',
}


@pytest.mark.parametrize("suffix", ONE_IMAGE)
def test_an_export_with_a_folder_for_each_split(tmp_path, suffix):
    def add(split):
        write(tmp_path / split / f"{split}.{suffix}", ONE_IMAGE[suffix].replace("NAME", split))

    add("train"), add("test")
    result = cb.evaluate(tmp_path, [det(BOX, 0.9, image="test.jpg")], split="test")
    assert (result.metrics["AP"], result.warnings) == (pytest.approx(1), ())
    with pytest.raises(FileNotFoundError, match="has no split 'val', only train, test"):
        truth(tmp_path, split="val")
    add("valid")
    assert truth(tmp_path, split="val").images.file_names == ("valid.jpg",)


@pytest.mark.parametrize("by_lists", [False, True])
def test_predictions_on_one_split_of_a_voc_folder_are_not_scored_on_all(tmp_path, by_lists):
    for split, name in (("train", "a"), ("valid", "b"), ("test", "c")):
        write(tmp_path / ("Annotations" if by_lists else split) / f"{name}.xml", VOC_FILE)
        if by_lists:
            write(tmp_path / f"ImageSets/Main/{split}.txt", name)
    a, b, c = (det(BOX, score, image=f"{name}.jpg") for name, score in zip("abc", (0.9, 0.8, 0.7), strict=True))
    with pytest.raises(cb.InputError, match="only in the split 'valid'") as stop:
        cb.evaluate(tmp_path, [b])
    assert cb.evaluate(tmp_path, [b], **stop.value.fix).fixed.micro.recall == 1
    assert cb.evaluate(tmp_path, [b], images="all").fixed.micro.recall == pytest.approx(1 / 3)
    assert cb.evaluate(tmp_path, [a, b, c]).fixed.micro.recall == 1


def test_vocs_list_of_a_split_under_another_of_its_names(tmp_path):
    write(tmp_path / "Annotations/a.xml", VOC_FILE), write(tmp_path / "Annotations/b.xml", VOC_FILE)
    write(tmp_path / "ImageSets/Main/val.txt", "b")
    assert truth(tmp_path, split="valid").images.file_names == ("b.jpg",)


@on_linux
def test_folders_that_differ_only_in_letter_case(tmp_path):
    write(tmp_path / "Annotations/a.xml", VOC_FILE)
    write_json(write(tmp_path / "annotations/gt.json"), dataset([obj(BOX)]))
    assert truth(tmp_path, gt_format="voc").images.file_names == ("a.jpg",)
    assert truth(tmp_path, gt_format="coco").images.file_names == ("img1.jpg",)


def test_an_export_that_is_named_after_its_only_split(tmp_path):
    write_json(write(tmp_path / "test/annotations/instances_default.json"), dataset([obj(BOX)]))
    assert len(truth(tmp_path / "test")) == len(truth(tmp_path / "test", split="test")) == 1
    with pytest.raises(FileNotFoundError, match="no COCO file for the split 'val'"):
        truth(tmp_path / "test", split="val")


def test_a_faulty_file_of_another_split_does_not_hide_the_error(tmp_path):
    write_json(tmp_path / "train.json", {"categories": [], "images": None})
    with pytest.raises(cb.InputError, match="is not in the ground truth"):
        cb.evaluate(write_json(tmp_path / "val.json", dataset([obj(BOX)])), [det(BOX, 0.9, image="other.jpg")])


def test_the_data_sets_sigmas(root):
    for name in "ab":
        write(root / f"labels/val/{name}.txt", f"{LABEL} 0.3 0.4 2")
    found = [det(BOX, 0.9, 2, image, keypoints=[36, 20, 1]) for image in (1, 2)]
    describe(root, "val: images/val", "kpt_shape: [1, 3]", "kpt_oks_sigmas: [0.5]")
    # OKS is exp(-36 / (2 * 400 * (2 * sigma) ** 2)): 0.956 and 0.32.
    assert cb.evaluate(root, found, iou_type="keypoints").metrics["AP"] == pytest.approx(1)
    assert cb.evaluate(root, found, iou_type="keypoints", sigmas=[0.1]).metrics["AP"] == 0
    with pytest.raises(cb.InputError, match="kpt_oks_sigmas has 2 numbers for 1 keypoint"):
        truth(describe(root, "val: images/val", "kpt_shape: [1, 3]", "kpt_oks_sigmas: [0.5, 0.5]"))
