"""Every task reads its tables in one way: exactly, with names as text, and with the file's own lines in errors."""

import gzip
import random
import subprocess
import sys

import pandas as pd
import pytest

import cocobridge as cb
from tests.formats.reading import Read, truth
from tests.formats.text_samples import write
from tests.support import dataset, det, obj, read_json, write_json

GT = dataset([obj([40, 20, 40, 20])], names=("cat",))
HEADER, ROW = "image,class,score,x,y,w,h", "img1,cat,0.9,40,20,40,20"
READERS = {
    "predictions": (HEADER, ROW, lambda path: cb.evaluate(GT, path)),
    "ground truth": ("image,class,x,y,w,h", "img1,cat,40,20,40,20", lambda path: cb.evaluate(path, [])),
    "classify": ("image,cat,dog", "{},0.5,0.25", lambda path: cb.evaluate({"1": "cat"}, path, task="classify")),
    "points": ("image,x,y,score", "a,1,2,0.5", lambda path: cb.evaluate(path, path, task="points")),
}


@pytest.mark.parametrize(("separator", "decimal"), [",.", ";,"])
def test_numbers_come_back_exactly(tmp_path, separator, decimal):
    rng = random.Random(0)
    records = [det([100 * rng.random() for _ in range(4)], rng.random() ** 9) for _ in range(90)]
    rows = [separator.join(map(str, ["img1", "cat", each["score"], *each["bbox"]])) for each in records]
    write(tmp_path / "dt.csv", HEADER.replace(",", separator), *(row.replace(".", decimal) for row in rows))
    cb.convert(GT, tmp_path / "dt.csv", output=tmp_path / "out.json")
    saved = read_json(tmp_path / "out.json")
    assert [(each["score"], each["bbox"]) for each in saved] == [(each["score"], each["bbox"]) for each in records]


@pytest.mark.parametrize("name", ["NA", "None", "nan", "null", "007", "1.50", "True"])
def test_names_stay_text(tmp_path, name):
    other = {"007": "7", "1.50": "1.5", "True": "False"}.get(name, "N/A")
    gt = dataset([obj([40, 20, 40, 20], 2, 2)], names=("cat", "None"), images=2)
    gt["images"][0]["file_name"], gt["images"][1]["file_name"] = f"{other}.jpg", f"{name}.jpg"
    found = write(tmp_path / "dt.csv", HEADER, f"{name},None,0.9,40,20,40,20")
    assert cb.evaluate(gt, found).metrics["AP"] == pytest.approx(1)
    labels = write(tmp_path / "labels.csv", "image,label", f"{name},NA", f"{other},None")
    assert cb.evaluate(labels, {name: "NA", other: "None"}, task="classify").metrics["accuracy_top1"] == 1


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (",high", "'high' is not a number"),
        (",", "is empty"),
        ("", "cells?, but the header has"),
        (",1,2", "cells, but the header has"),
        (",1\0", "NUL"),
    ],
)
def test_an_error_names_the_line_of_the_file(tmp_path, reader, end, fault, message):
    header, row, read = READERS[reader]
    first, rest = row.format(0).split(",", 1)
    lines = ["Scores of each image", "", header, row.format(1), "", "# more", header, f'"{first}\n",{rest}']
    lines += ["," * header.count(","), row.format(2).rpartition(",")[0] + fault, row.format(3)]
    (tmp_path / "a.csv").write_bytes("\n".join(lines).replace("\n", end).encode())
    with pytest.raises(cb.InputError, match=rf"a\.csv line 11\b.*{message}"):
        read(tmp_path / "a.csv")


def test_lines_are_counted_through_a_long_packed_file(tmp_path):
    rows = [f"{ROW},"] * 30_000
    rows[10_000] += '"' + "a long note\n" * 30_000 + '"'
    text = "\n".join([f"{HEADER},note", *rows, "img1,cat,0.9,40,20,-40,20,\n"])
    (tmp_path / "dt.csv.gz").write_bytes(gzip.compress(text.encode()))
    with pytest.raises(cb.InputError, match=r"line 60002\b"):
        cb.evaluate(GT, tmp_path / "dt.csv.gz")


def test_a_quote_that_is_never_closed_swallows_no_rows(tmp_path):
    with pytest.raises(cb.InputError, match=r"line 2\b.*unclosed quote"):
        cb.evaluate(GT, write(tmp_path / "dt.csv", f"{HEADER},note", f'{ROW},"near', f"{ROW},far"))


def test_true_and_false_are_no_scores(tmp_path):
    scores = write(tmp_path / "p.csv", "image,cat,dog", "a,True,0.25")
    with pytest.raises(cb.InputError, match="line 2: 'True' is not a number"):
        cb.evaluate({"a": "cat"}, scores, task="classify")


@pytest.mark.parametrize("line", ["{},40,20,80,40,{}", "{};40;20;80;40;{}", "{}\t40\t20\t80\t40\t{}\t"])
def test_a_table_without_a_header_keeps_every_row(tmp_path, line):
    """A class may be called like a column."""
    gt = write(tmp_path / "gt.csv", line.format("img1.jpg", "cat"), line.format("img2.jpg", "box"))
    found = write(tmp_path / "dt.csv", HEADER, ROW)
    assert cb.evaluate(gt, found).metrics["AP"] == pytest.approx(0.5)


@pytest.mark.parametrize("column", ["bbox", "box"])
@pytest.mark.parametrize("scale", [(1, 1), (640, 480)], ids=["pixels", "fractions"])
def test_a_dict_of_corners_is_read_as_corners(tmp_path, column, scale):
    corners = {"x1": 40 / scale[0], "y1": 20 / scale[1], "x2": 60 / scale[0], "y2": 30 / scale[1]}
    frame = pd.DataFrame([{"image": "img1", "class": "cat", "score": 0.9, column: corners}])
    frame.to_csv(tmp_path / "dt.csv")
    for found in (frame, tmp_path / "dt.csv"):
        assert cb.evaluate(dataset([obj([40, 20, 20, 10])]), found).metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize("missing", [None, float("nan"), pd.NA])
def test_a_frames_missing_value_is_an_empty_cell(missing):
    row = {"image": "img1", "class": "cat", "x": 40, "y": 20, "w": 40, "h": 20, "image_width": 99, "image_height": 99}

    def lacking(*columns):
        return pd.DataFrame([row, row | {"image": "img2"} | dict.fromkeys(columns, missing)], dtype=object)

    for column in ("image", "class"):
        with pytest.raises(cb.InputError, match=f"row 2: '{column}' is empty"):
            cb.evaluate(lacking(column), [])
    found = [det([40, 20, 40, 20], 0.9, image=name) for name in ("img1", "img2")]
    assert cb.evaluate(lacking("image_width", "image_height"), found).metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize("name", ["west", "href"])
def test_an_ordinary_word_is_no_column_of_one_side(tmp_path, name):
    path = write(tmp_path / "a.csv", f"{HEADER},{name}", "img1,cat,1,40,20,40,20,11.5")
    assert truth(path).boxes_xywh.tolist() == Read(GT, path).boxes == [[40, 20, 40, 20]]


@pytest.mark.parametrize(("header", "cells"), [("class_id,label", "0,cat"), ("category_id,note", "1.0,")])
def test_an_image_without_objects_does_not_cost_the_classes_their_names(tmp_path, header, cells):
    """With an empty cell in their column, pandas writes whole numbers as floats."""
    path = write(tmp_path / "gt.csv", f"image,{header},x,y,w,h", "a.jpg,,,,,,", f"b.jpg,{cells},40,20,40,20")
    assert truth(path, names={1: "cat"}).classes.names == ("cat",)


def test_a_class_name_with_decomposed_accents_is_no_file_name(tmp_path):
    path = write(tmp_path / "gt.csv", "image,class_id,label,x,y,w,h", "a.jpg,0,cafe\u0301,40,20,40,20")
    assert truth(path).classes.names == ("caf\u00e9",)


def test_a_row_of_totals_is_no_point(tmp_path):
    points = write(tmp_path / "t.csv", "image,x,y,class,width,height", "a,1,2,bee,9,9", "Total,1,2,,9,9")
    with pytest.raises(cb.InputError, match="line 3: 'Total' looks like a row of totals"):
        cb.evaluate(points, points, task="points")


def test_a_run_without_a_table_does_not_import_pandas(tmp_path):
    log = write(tmp_path / "run.log", "detect out: cat : 0.9 : 40 20 80 40 : img1.jpg")
    write(tmp_path / "labels/img1.txt", "0 0.1 0.1 0.1 0.1 0.9")
    script = (
        "import sys, cocobridge as cb; [cb.evaluate(sys.argv[1], each) for each in sys.argv[2:]]; "
        "cb.evaluate({'a': 'cat'}, {'a': 'cat'}, task='classify'); print('pandas' in sys.modules)"
    )
    words = [sys.executable, "-c", script, write_json(tmp_path / "gt.json", GT), log, tmp_path / "labels"]
    assert subprocess.run(words, capture_output=True, text=True, check=True).stdout == "False\n"
