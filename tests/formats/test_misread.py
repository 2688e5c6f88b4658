"""Ordinary files that are easily misread. Expected values are worked by hand."""

import base64
import io
import json
import struct
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image

import cocobridge as cb
from tests.formats.reading import truth
from tests.formats.text_samples import write
from tests.support import dataset, det, obj, read_json, write_json

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
BOX = [10, 10, 40, 40]


def ap(gt, predictions, **options):
    return cb.evaluate(gt, predictions, **options).metrics["AP"]


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.array(values, np.uint8)).save(path)


@pytest.mark.parametrize("ending", ["0,0", "0,", ",", "0,0,"])
def test_visdrones_last_columns_may_be_empty(tmp_path, ending):
    gt, found = write(tmp_path / "gt/a.txt", f"10,10,40,40,1,4,{ending}"), tmp_path / "dt/a.txt"
    assert ap(gt.parent, write(found, f"10,10,40,40,0.9,4,{ending}").parent) == pytest.approx(1)


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("#DIV/0!,1,10,10,40,40,1,1,1", "'#DIV/0!' is a spreadsheet error"),
        ("2,1,10,#N/A,40,40,1,1,1", "'#N/A' is a spreadsheet error"),
        ("#NV,1,10,10,40,40,1,1,1", "'#NV' is a spreadsheet error"),
        ("2,,10,10,40,40,1,1,1", "a cell is empty"),
        (",1,10,10,40,40,1,1,1", "a cell is empty"),
    ],
)
def test_a_lost_cell_shifts_no_column(tmp_path, line, problem):
    with pytest.raises(cb.InputError, match=f"line 2: {problem}"):
        truth(write(tmp_path / "gt.txt", "1,1,10,10,40,40,1,1,1", line, "# A comment"))


def test_an_image_with_two_records(tmp_path):
    def odgt(*lefts, field="gtboxes"):
        boxes = [{"tag": "person", "fbox": [x, 1, 9, 9], "box": [x, 1, 9, 9], "score": 1} for x in lefts]
        return write(tmp_path / f"{field}.odgt", *(json.dumps({"ID": "a", field: [box]}) for box in boxes))

    def via(*lefts):
        shapes = [{"name": "rect", "x": x, "y": 1, "width": 9, "height": 9} for x in lefts]
        images = [{"filename": "a.jpg", "regions": [{"shape_attributes": shape}]} for shape in shapes]
        return write_json(tmp_path / "via.json", {f"a.jpg{size}": each for size, each in enumerate(images)})

    for saved in (odgt, via):
        assert len(truth(saved(1, 1))) == 1
        with pytest.raises(cb.InputError, match="different records of one image"):
            truth(saved(1, 50))
    assert cb.evaluate(odgt(1), odgt(1, 1, field="dtboxes")).metrics["AP"] == pytest.approx(1)
    with pytest.raises(cb.InputError, match=r"line 1 and .* line 2 are different records"):
        cb.evaluate(odgt(1), odgt(1, 50, field="dtboxes"))


def bdd(path, *categories, name="a.jpg"):
    labels = [{"category": each, "box2d": {"x1": 0, "y1": 0, "x2": 9, "y2": 9}} for each in categories]
    return write_json(path, [{"name": name, "labels": labels}])


def test_two_releases_of_one_images_labels_are_refused(tmp_path):
    bdd(tmp_path / "new.json", "car"), bdd(tmp_path / "old.json", "car")
    assert len(truth(tmp_path)) == 1
    bdd(tmp_path / "old.json", "car", "bus")
    with pytest.raises(cb.InputError, match=r"two records of the image 'a\.jpg'"):
        truth(tmp_path)


@pytest.mark.parametrize(
    ("name", "options", "classes", "crowds"),
    [
        ("b1c66a42-6f7d68ca.jpg", {}, ("car", "truck"), [False, False, True]),
        ("b1c66a42-6f7d68ca.jpg", {"names": ["car", "trailer"]}, ("car", "trailer"), [False] * 3),
        ("yard.jpg", {}, ("car", "trailer", "van"), [False] * 3),
    ],
)
def test_only_bdd100k_itself_ignores_trailers(tmp_path, name, options, classes, crowds):
    gt = truth(bdd(tmp_path / "gt.json", "car", "van", "trailer", name=name), **options)
    assert (gt.classes.names, gt.crowd.tolist()) == (classes, crowds)


def test_label_studio_min_keeps_two_regions_in_one_place(tmp_path):
    box = {"x": 1, "y": 1, "width": 9, "height": 9, "original_width": 100, "original_height": 100}
    row = {"image": "a.jpg", "box": [box, box], "label": [box | {"labels": [name]} for name in ("cat", "dog")]}
    gt = truth(write_json(tmp_path / "min.json", [row]))
    assert (gt.classes.names, gt.label.tolist()) == (("cat", "dog"), [0, 1])


def test_labelme_joins_a_mask_and_a_polygon_and_cuts_at_the_edge(tmp_path):
    Image.new("L", (4, 4), 1).save(png := io.BytesIO(), "png")
    mask = {"label": "cat", "shape_type": "mask", "mask": base64.b64encode(png.getvalue()).decode(), "group_id": 1}
    shapes = [
        mask | {"points": [[-2, 0.6], [1, 3.6]]},
        mask | {"points": [[90, 90], [93, 93]]},
        {"label": "cat", "group_id": 1, "shape_type": "rectangle", "points": [[10, 10], [15, 12]]},
    ]
    gt = truth(write_json(tmp_path / "a.json", {"shapes": shapes, "imageWidth": 20, "imageHeight": 20}))
    assert (gt.boxes_xywh.tolist(), gt.area.tolist()) == ([[0, 1, 15, 11]], [2 * 4 + 5 * 2])


def test_rotated_and_upright_boxes_in_one_xml(tmp_path):
    def xml(tag, **fields):
        return (
            f"<object><name>ship</name><{tag}>{''.join(f'<{k}>{v}</{k}>' for k, v in fields.items())}</{tag}></object>"
        )

    turned = xml("robndbox", cx=50, cy=50, w=40, h=0.001, angle=np.pi / 6)
    upright = xml("bndbox", xmin=1, ymin=2, xmax=4, ymax=6)
    points = {"left_top": (5, 0), "right_top": (9, 4), "right_bottom": (4, 9), "left_bottom": (0, 5)}
    corners = xml(
        "robndbox", **{f"{axis}_{at}": v for at, xy in points.items() for axis, v in zip("xy", xy, strict=True)}
    )
    for more in ("", corners):
        gt = truth(write(tmp_path / "a.xml", f"<annotation>{turned}{upright}{more}</annotation>"), iou_type="obb")
        assert gt.corners[0, gt.corners[0, :, 0].argmax()] == pytest.approx([50 + 10 * 3**0.5, 60], abs=1e-3)
        assert gt.boxes_xywh[1] == pytest.approx([1, 2, 3, 4])
    assert gt.area[2] == pytest.approx(40)
    with pytest.raises(cb.InputError, match="too large to be in radians"):
        truth(write(tmp_path / "a.xml", f"<annotation>{xml('robndbox', cx=5, cy=5, w=4, h=1, angle=30)}</annotation>"))


@pytest.mark.parametrize(("sequence", "expected"), [("MOT20-02", 1), ("MOT17-02", 0.5)])
def test_only_mot20_ignores_non_motorized_vehicles(tmp_path, sequence, expected):
    gt = write(tmp_path / sequence / "gt/gt.txt", "1,1,10,10,40,100,1,1,1", "1,2,200,10,40,100,0,6,1")
    found = write(tmp_path / "det.txt", "1,1,10,10,40,100,0.8,-1,-1,-1", "1,2,200,10,40,100,0.9,-1,-1,-1")
    assert ap(gt, found) == pytest.approx(expected)


@pytest.mark.parametrize(("true", "predicted"), [("a.png", "a_0_512_512_1024.png"), ("a__1024__0___824.png", "a")])
def test_tiles_on_either_side_are_named(true, predicted):
    gt = dataset([obj(BOX)]) | {"images": [{"id": 1, "file_name": true}]}
    with pytest.raises(cb.InputError, match="looks like a tile of"):
        cb.evaluate(gt, [det(BOX, 0.9, 1, predicted)])


@pytest.mark.parametrize(("bits", "row"), [(2, bytes([0b00011011])), (4, bytes([0x01, 0x23]))])
def test_a_grey_png_of_few_bits_holds_class_numbers(tmp_path, bits, row):
    header = struct.pack(">IIBBBBB", 4, 1, bits, 0, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(b"\0" + row), b"IEND"]
    body = b"".join(struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in chunks)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + body)
    assert cb.evaluate(tmp_path, {"a": np.array([[0, 1, 2, 3]])}, task="semantic").metrics["mIoU"] == 1


@pytest.mark.parametrize("values", [[7, 7, 26, 7], [0, 0, 13, 0]])
def test_cityscapes_ids_or_train_ids_as_the_predictions_have_them(tmp_path, values):
    kinds = {"labelIds": [[7, 7, 26, 26]], "labelTrainIds": [[0, 0, 13, 13]], "color": [[(128, 64, 128)] * 4]}
    for kind, pixels in kinds.items():
        save(tmp_path / f"gt/ulm/ulm_01_19_gtFine_{kind}.png", pixels)
    save(tmp_path / "dt/ulm_01_19_leftImg8bit.png", [values])
    result = cb.evaluate(tmp_path / "gt", tmp_path / "dt", task="semantic")
    assert result.metrics["mIoU"] == pytest.approx((2 / 3 + 1 / 2) / 2)
    with pytest.raises(cb.InputError, match="several files for each image, which end in 'color', 'labelIds'"):
        cb.evaluate(tmp_path / "gt", tmp_path / "dt", task="restore")


def peak_megabytes(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def test_empty_frames_cost_nothing_and_still_count(tmp_path):
    for name in "abcdefgh":
        write(tmp_path / f"gt/{name}/gt/gt.txt", "1,1,10,10,40,40,1,1,1", "1000000,1,10,10,40,40,1,1,1")
        found = ["1,1,10,10,40,40,0.8", "1000000,1,10,10,40,40,0.7"]
        write(tmp_path / f"right/{name}.txt", *found)
        write(tmp_path / f"dt/{name}.txt", *found, "777,1,10,10,40,40,0.9")
    result = cb.errors(tmp_path / "gt", tmp_path / "dt")
    assert len(result.per_image) == 24
    assert result.per_image.query("fp > 0")["file_name"].tolist() == [f"{n}/img1/000777.jpg" for n in "abcdefgh"]
    assert ap(tmp_path / "gt", tmp_path / "dt") == pytest.approx(16 / 24)
    with pytest.raises(cb.InputError, match="score each run separately"):
        cb.compare(tmp_path / "gt", [tmp_path / "right", tmp_path / "dt"])


@pytest.mark.parametrize("part", ["annotations", "images"])
def test_a_field_of_its_own_for_each_record(tmp_path, part):
    count = 3000
    gt = dataset([obj(BOX, 1, image) for image in range(1, count + 1)], images=count)
    for row, record in enumerate(gt[part]):
        record |= {f"key{row}": "x", "light": "day" if row % 2 else "night"}
    found = [det([99, 99, 9, 9] if image % 2 else BOX, 0.9, 1, image) for image in range(1, count + 1)]
    assert [cb.evaluate(gt, found, where=f"key{row}=x").metrics["AR100"] for row in (0, 1)] == [0, 1]
    (weakest, objects), peak = peak_megabytes(lambda: ((result := cb.errors(gt, found)).weakest_slices, result.objects))
    assert peak < 30  # A column for each field would take 69.
    assert (weakest["value"].tolist(), objects["light"].tolist()[:2]) == (["night"], ["night", "day"])
    cb.convert(gt, output=tmp_path / "gt.json")
    assert [each.get("key2") for each in read_json(tmp_path / "gt.json")[part][:4]] == [None, None, "x", None]
