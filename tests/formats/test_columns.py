"""Which columns of a table are read. Expected values are worked by hand."""

import pandas as pd
import pytest

import cocobridge as cb
from tests.formats.text_samples import write
from tests.support import dataset, obj

pytestmark = pytest.mark.filterwarnings("ignore::cocobridge.InputWarning")
TRUE, PREDICTED = ["cat", "dog", "dog", "cat"], ["cat", "dog", "cat", "cat"]
CAT, DOG = [0.9, 0.2, 0.7, 0.6], [0.1, 0.8, 0.3, 0.4]
LOGITS = {"cat": [2.5, -1.5, 0.5, 1.5], "dog": [-0.5, 0.5, -2.5, 0.25]}
GT = dataset([obj([10, 10, 40, 20], 2)], names=("cat", "dog"), size=(200, 100))


def table(**columns):
    return pd.DataFrame({"image": ["a.jpg", "b.jpg", "c.jpg", "d.jpg"], **columns})


def classify(predictions, truth=None, **options):
    return cb.evaluate(table(label=TRUE) if truth is None else truth, predictions, task="classify", **options)


@pytest.mark.parametrize(
    ("true", "predicted"),
    [
        ("label", "pred_label"),
        ("y_true", "y_pred"),
        ("Actual", "Predicted Class"),
        ("target", "output"),
        ("gt", "top1"),
        ("class_name", "predicted_class_name"),
        ("GroundTruth", "labelPred"),
    ],
)
def test_one_table_has_both_sides(true, predicted):
    both = table(**{true: TRUE, predicted: PREDICTED}, fold=[0, 1, 0, 1], loss=CAT, confidence=DOG)
    result = classify(both, both)
    assert result.metrics["accuracy_top1"] == 0.75
    assert any(f"reads {predicted!r} and ignores {true!r}" in note.message for note in result.notes)


@pytest.mark.parametrize("other", ["class", "resnet50"])
@pytest.mark.parametrize("numbered", [False, True])
def test_two_columns_of_classes_that_do_not_say_whose_they_are(other, numbered):
    true, predicted = ([int(name == "dog") if numbered else name for name in each] for each in (TRUE, PREDICTED))
    with pytest.raises(cb.InputError, match=f"row 3: the columns 'label' and '{other}' both hold classes"):
        classify(table(label=true, **{other: predicted}), table(label=true))


@pytest.mark.parametrize(
    "columns",
    [
        {"label": PREDICTED, "class_id": [0, 1, 0, 0], "fold": [1, 1, 0, 0], "site": list("wxyz")},
        {"breed": PREDICTED, "score": CAT},
        {"cat": CAT, "dog": DOG, "fold": [3, 1, 2, 3], "loss": [2.5, 0.1, 0.2, 3.0], "label": TRUE},
        {"cat": CAT, "dog": DOG, "brightness": [0.95, 0.99, 0.97, 0.91], "camera": list("wxyz")},
        {"prob_cat": CAT, "prob_dog": DOG, "max_prob": [0.9, 0.8, 0.7, 0.6]},
        {**LOGITS, "age": [31, 45, 27, 60], "epoch": [9] * 4},
        {"cat": [0.9, 0.2, 0.3, 0.6], "dog": [0.1, 0.8, 0.3, 0.4], "time": [0, 0, 0.4, 0]},
    ],
)
def test_further_columns_are_no_classes_unless_the_sums_say_so(columns):
    assert classify(table(**columns)).metrics["accuracy_top1"] == 0.75


def test_a_column_that_may_be_a_class_is_named():
    result = classify(table(**LOGITS, blur=[7.5, 8.5, 9.5, 6.5]))
    assert any("'blur'" in each.message for each in result.warnings if each.code == "columns-chosen")
    assert classify(table(**LOGITS, blur=[7.5, 8.5, 9.5, 6.5]), class_map="blur=").metrics["accuracy_top1"] == 0.75


def test_classes_may_be_called_like_a_side():
    truth = table(label=["real", "fake", "fake", "real"])
    assert classify(table(real=CAT, fake=DOG), truth).metrics["accuracy_top1"] == 0.75


def test_the_true_class_beside_one_score_is_no_prediction():
    with pytest.raises(cb.InputError, match="'prob' looks like the score of one of the two classes"):
        classify(table(label=TRUE, prob=DOG))


@pytest.mark.parametrize("line", ["{} {}", "{},{}", '"{}";"{}"', "val/{}\t{}"])
def test_a_list_without_a_header(tmp_path, line):
    truth, found = (
        write(tmp_path / name, *(line.format(f"my {row}.JPEG", f"big {each}") for row, each in enumerate(classes)))
        for name, classes in (("val.txt", TRUE), ("found.txt", PREDICTED))
    )
    assert classify(found, truth).metrics["accuracy_top1"] == 0.75
    with pytest.raises(cb.InputError, match=r"line 1: .* is not an image and one class"):
        classify(found, write(tmp_path / "several.txt", "a.jpg 0 3"))


def test_a_column_of_zeros_and_ones_for_each_class():
    truth = table(dog=[0.0, 1.0, 1.0, 0.0], cat=[1.0, 0.0, 0.0, 1.0], fold=[0, 1, 0, 1])
    assert classify(table(prediction=[1, 0, 1, 1]), truth).metrics["accuracy_top1"] == 0.75
    with pytest.raises(cb.InputError, match="row 2 has a 1 in 2 of the columns 'dog', 'cat'"):
        classify(table(prediction=PREDICTED), table(dog=[0, 1, 1, 0], cat=[1, 1, 0, 1]))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("label,pred_label,x,y,w,h", "dog,cat,10,10,40,20"),
        ("class,x1,y1,x2,y2,pred_x,pred_y,pred_w,pred_h", "dog,10,10,50,30,90,10,40,20"),
        ("gt_class,det_class,gt_bbox,det_bbox", "dog,cat,10 10 40 20,10 10 40 20"),
    ],
)
def test_a_table_of_detections_that_repeats_the_truth(tmp_path, header, row):
    both = write(tmp_path / "both.csv", f"image_id,score,{header}", f"1,0.9,{row}")
    assert cb.evaluate(GT, both).metrics["AP"] == 0
    assert cb.evaluate(both, [{"image_id": 1, "category_id": "dog", "bbox": [10, 10, 40, 20], "score": 1}]).metrics[
        "AP"
    ] == pytest.approx(1)


def test_rival_columns_of_detections(tmp_path):
    header, row = "image_id,x,y,w,h,score", "1,10,10,40,20,0.9"
    with pytest.raises(cb.InputError, match="'class' and 'label' both hold classes"):
        cb.evaluate(GT, write(tmp_path / "dt.csv", f"{header},class,label", f"{row},dog,cat", f"{row},dog,dog"))
    both = write(tmp_path / "dt.csv", f"{header},label,model_label", f"{row},dog,cat", f"{row},dog,dog")
    for truth, task in ((GT, "detect"), (both, "points")):
        with pytest.raises(cb.InputError, match="'label' and 'model_label' both hold classes"):
            cb.evaluate(truth, both, task=task)
    result = cb.evaluate(GT, write(tmp_path / "dt.csv", f"{header},class,conf,angle", f"{row},dog,0.5,30"))
    assert [note.message.rpartition(" and ignores ")[2] for note in result.notes] == ["'angle'.", "'conf'."]


def test_rotated_boxes_in_a_table(tmp_path):
    """A box of 40 by 20 that is turned anticlockwise by the angle whose sine is 0.6."""
    gt = write(tmp_path / "gt.csv", "image,class,x1,y1,x2,y2,x3,y3,x4,y4", "a,ship,28,54,60,30,72,46,40,70")
    found = write(tmp_path / "dt.csv", "image,class,score,cx,cy,w,h,angle", "a,ship,0.9,50,50,40,20,36.87")
    result = cb.evaluate(gt, found)
    assert (result.iou_type, result.metrics["AP"]) == ("obb", pytest.approx(1))
    with pytest.raises(cb.InputError, match="neither a box nor four corners"):
        cb.evaluate(write(gt, "image,class,x1,y1,x2,y2,x3,y3", "a,ship,1,1,9,9,5,20"), found)


@pytest.mark.parametrize("column", ["class_name", "class"])
@pytest.mark.parametrize("options", [{}, {"names": ["50", "30"]}])
def test_class_names_that_are_numbers(tmp_path, column, options):
    gt = dataset([obj([10, 10, 40, 20], 2)], names=("50", "30"))
    found = write(tmp_path / "dt.csv", f"image_id,{column},score,x,y,w,h", "1,30,0.9,10,10,40,20")
    assert cb.evaluate(gt, found, **options).metrics["AP"] == pytest.approx(1)


@pytest.mark.parametrize("total", ["Total,30,30,,", "Grand Total,30,30,200,200", "Average,15,15,100,100"])
def test_points_with_totals_an_empty_image_and_both_sides(tmp_path, total):
    truth = write(
        tmp_path / "t.csv", "image,x,y,width,height", "a.jpg,10,10,99,99", "b.jpg,20,20,99,99", "c.jpg,,,,", total
    )
    found = write(tmp_path / "p.csv", "image,x,y,x_pred,y_pred,score", "a.jpg,10,10,10,10,0.9", "b.jpg,20,20,70,70,0.8")
    result = cb.evaluate(truth, found, task="points")
    assert (result.metrics["recall"], len(result.per_image)) == (0.5, 3)
