"""What must hold for every format in the registry, of predictions and of ground truth."""

import copy
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest

from cocobridge import InputError
from cocobridge._io import registry
from cocobridge._io.files.source import Source
from tests.formats import export_samples, rotated_samples, structured_samples, text_samples
from tests.formats.reading import detections, truth
from tests.support import dataset, det, obj

SAMPLES = structured_samples.SAMPLES | text_samples.SAMPLES
GROUND_TRUTHS = text_samples.GROUND_TRUTHS
TEXT_SUFFIXES = {".txt", ".csv", ".log", ".json", ".xml", ".yaml", ".names", ".data", ".jsonl", ".odgt"}

# Sizes are powers of two, so that every layout holds these boxes exactly.
FILES = ["2007_000027.jpg", "街道 夜.jpg", "café.rf.3f9c.png", "empty.jpg"]
GT = dataset(
    [
        obj([8, 16, 64, 32], 1),
        obj([128.5, 64, 96, 40.25], 2),
        obj([300, 20, 48, 200], 3, 2),
        obj([0, 0, 512, 256], 1, 3),
    ],
    names=("traffic light", "行人", "crème brûlée", "unused"),
    images=4,
    size=(512, 256),
)
for _image, _name in zip(GT["images"], FILES, strict=True):
    _image["file_name"] = _name
DETECTIONS = [
    det([9, 15, 64, 32], 0.875, 1),
    det([200.5, 60, 30, 20], 0.875, 1),
    det([100, 100, 30, 20], 0.875, 1),
    det([128.5, 64, 96, 40.25], 0.625, 2),
    det([300, 20, 48, 200], 0.4375, 3, 2),
    det([0, 0, 512, 256], 0.25, 1, 3),
    det([400, 200, 16, 16], 0.125, 4, 3),
]


def _expected(subject):
    names, files = text_samples.class_names(subject.gt), structured_samples.file_names(subject.gt)
    return sorted(
        (files[r["image_id"] - 1], names[r["category_id"] - 1], *r["bbox"], r.get("score", 0)) for r in subject.records
    )


def _rows(gt, table, scores):
    return sorted(
        (gt.images.file_names[image], gt.classes.names[label], *box, score)
        for image, label, box, score in zip(table.image, table.label, table.boxes_xywh.tolist(), scores, strict=True)
    )


class Subject:
    """One format's sample, with a way to read it into plain rows."""

    def __init__(self, name, folder):
        self.name, self.folder, self.is_truth = name, folder, name in GROUND_TRUTHS
        self.records = copy.deepcopy(GT["annotations"] if self.is_truth else DETECTIONS)
        self.gt = export_samples.as_the_format_allows(name, copy.deepcopy(GT), self.records)

    def write(self):
        if self.is_truth:
            self.source, self.options = GROUND_TRUTHS[self.name](self.folder, self.gt | {"annotations": self.records})
        else:
            self.source, self.options = SAMPLES[self.name](self.folder, self.gt, self.records)
        return self

    def load(self):
        if self.is_truth:
            gt = truth(self.source, **self.options)
            return gt, gt
        gt = truth(self.gt)
        return gt, detections(gt, self.source, **self.options)

    def read(self):
        gt, table = self.load()
        assert not table.findings
        return _rows(gt, table, [0] * len(gt) if self.is_truth else table.score.tolist())

    def files(self, suffixes=None):
        found = sorted(path for path in self.folder.rglob("*") if path.is_file())
        return [path for path in found if suffixes is None or path.suffix in suffixes]


@pytest.fixture(params=[*SAMPLES, *GROUND_TRUTHS])
def subject(request, tmp_path):
    folder = tmp_path / "données 数据"
    folder.mkdir()
    return Subject(request.param, folder)


def test_every_registered_format_has_a_sample(tmp_path):
    """Cityscapes holds only masks, of fixed classes. tests/engine/test_official_rules.py has its samples."""
    found = {False: {"cityscapes"}, True: {"cityscapes"}}
    for name in [*SAMPLES, *GROUND_TRUTHS]:
        (tmp_path / name).mkdir()
        each = Subject(name, tmp_path / name).write()
        formats = registry.ANNOTATIONS if each.is_truth else registry.PREDICTIONS
        chosen = each.options.get("format")
        found[each.is_truth].add(registry.find_reader(Source(each.source), formats, chosen, what="", option="")[0])
    assert found == {False: set(registry.PREDICTIONS), True: set(registry.ANNOTATIONS)}


def test_round_trip(subject):
    assert subject.write().read() == _expected(subject)
    gt, _ = subject.load()
    assert sorted(gt.images.file_names) == sorted(structured_samples.file_names(subject.gt))
    assert list(gt.classes.names) == text_samples.class_names(subject.gt)
    assert (gt.images.sizes_wh == [512, 256]).all()


def test_empty_input(subject):
    subject.records = []
    if subject.name == "device_log":  # A log without one detection cannot be told from a log in another layout.
        with pytest.raises(InputError, match=r"No line of .* Pass `pattern`"):
            subject.write().read()
    elif subject.name in export_samples.NOTHING_WITHOUT_OBJECTS:
        with pytest.raises(InputError, match=r"lists no (categories|images)|is empty"):
            subject.write().read()
    else:
        assert subject.write().read() == []


@pytest.mark.parametrize("step", [1, -1])
def test_order_within_an_image_and_class_is_kept(subject, step):
    """It decides ties, of scores and of overlaps."""
    subject.records = [
        record | {"id": n, "category_id": 1, "image_id": 1} for n, record in enumerate(subject.records, 1)
    ]
    subject.records = subject.records[::step]
    assert subject.write().load()[1].boxes_xywh.tolist() == [record["bbox"] for record in subject.records]


@pytest.mark.parametrize("value", [float("nan"), float("inf"), -16])
def test_a_malformed_record_is_named(subject, value):
    if value == -16 and subject.name in rotated_samples.OF_CORNERS:
        value = float("-inf")
    faulty = subject.records[2]
    faulty["bbox"] = [*faulty["bbox"][:2], value, faulty["bbox"][3]]
    with pytest.raises(InputError) as caught:
        subject.write().read()
    message = str(caught.value)
    assert re.search(r"\b(line|record|row|annotation|detection) \d+", message), message
    assert not isinstance(subject.source, Path) or str(subject.folder) in message
    if place := re.match(r"(.+\.(?:txt|csv|log|xml|jsonl|odgt)) line (\d+)", message):
        line = Path(place[1]).read_text(encoding="utf-8").splitlines()[int(place[2]) - 1]
        assert re.search(r"(?i)nan|inf|0\.5546875|-0\.03125|-16|\b(84|284)\b", line), (message, line)


def _rewrite(change, suffixes=TEXT_SUFFIXES):
    def apply(subject):
        for path in subject.files(suffixes):
            path.write_bytes(change(path.read_text(encoding="utf-8")).encode())

    return apply


def _relabel(change):
    """Change only the lines that end in a number: those of records, and not of names or paths."""
    return _rewrite(lambda text: re.sub(r"(?m)^.* [\d.]+$", lambda line: change(line[0]), text), {".txt"})


def _upper_case_suffixes(subject):
    for path in subject.files({".txt", ".xml", ".csv", ".log", ".yaml", ".json"}):
        if path.name not in ("test.txt", "file_names.json", "id2label.json"):  # These are named elsewhere.
            renamed = path.rename(path.with_suffix(path.suffix.upper()))
            subject.source = renamed if str(subject.source) == str(path) else subject.source


def _stray_files(subject):
    for path in subject.files():
        (path.parent / ".DS_Store").write_bytes(b"\0\0\0\1Bud1\xff")
        (path.parent / f"._{path.name}").write_bytes(b"\0\5\x16\7\xff")
        (path.parent / "Thumbs.db").write_bytes(b"\xd0\xcf")
        if path.suffix in (".txt", ".xml"):
            text_samples.write(path.parent / "classes.txt", *text_samples.class_names(GT))


def _titled(text):
    return f"Detections of the model\n\n{text}" if re.search(r"\d$", text.strip()) else text


SAVED_AS = {
    "bom": _rewrite(lambda text: "\ufeff" + text),
    "crlf": _rewrite(lambda text: text.replace("\n", "\r\n")),
    "blank lines": _rewrite(lambda text: "\n" + text.replace("\n", "\n\n") + " \n"),
    "no final newline": _rewrite(str.rstrip),
    "trailing spaces": _rewrite(lambda text: text.replace("\n", "  \n")),
    "tabs": _relabel(lambda line: re.sub(r" (?=[\d.]+( |$))", "\t", line)),
    "commas": _relabel(lambda line: re.sub(r" (?=[\d.]+( |$))", ", ", line)),
    "decimal commas": _relabel(lambda line: re.sub(r"(?<![^ ])(\d+)\.(\d+)", r"\1,\2", line)),
    "tab separated": _rewrite(lambda text: text.replace(",", "\t"), {".csv"}),
    "semicolons": _rewrite(lambda text: re.sub(r"(?<=[; ])(\d+)\.(\d+)", r"\1,\2", text.replace(",", ";")), {".csv"}),
    "title row": _rewrite(_titled, {".csv", ".txt"}),
    "header case": _rewrite(lambda text: text.replace("image,label,confidence,xmin", "Image,LABEL,Confidence,X_Min")),
    "windows paths": _rewrite(
        lambda text: text.replace("../val/JPEGImages/", "D:\\my val\\").replace("data/", "data\\"),
        {".log", ".txt", ".data"},
    ),
    "upper-case suffixes": _upper_case_suffixes,
    "stray files": _stray_files,
}


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    """The names of the samples that are files."""
    return [
        name for name in [*SAMPLES, *GROUND_TRUTHS] if Subject(name, tmp_path_factory.mktemp("each")).write().files()
    ]


@pytest.mark.parametrize("way", SAVED_AS)
def test_files_as_people_save_them(way, on_disk, tmp_path):
    changed = 0
    for name in on_disk:
        (tmp_path / name).mkdir()
        each = Subject(name, tmp_path / name).write()
        clean = {path: path.read_bytes() for path in each.files()}
        SAVED_AS[way](each)
        if clean != {path: path.read_bytes() for path in each.files()}:
            changed += 1
            assert each.read() == _expected(each), name
    assert changed


_TOKENS = [b"", b"nan", b"-1", b"1e999", b"9" * 30, b"null", b"[]", b"{}", b'"', b"\xff", b"\0", b"<", b"&", b":", b","]
_TOKENS += [b"\n", b" ", b"0", b"1.5", b"true", b"../", "²".encode(), b"[[", b"x" * 300]


MUTATIONS = int(os.environ.get("COCOBRIDGE_CASES", 30))


def _mutated(data, rng):
    pieces = re.split(rb"([\w.]+)", data)
    at, other = rng.randrange(len(pieces)), rng.randrange(len(pieces))
    match rng.randrange(6):
        case 0:
            return data[: rng.randrange(len(data) + 1)]
        case 1 if data:
            position = rng.randrange(len(data))
            return data[:position] + bytes([rng.randrange(256)]) + data[position + 1 :]
        case 2:
            pieces[at], pieces[other] = pieces[other], pieces[at]
        case 3:
            del pieces[at : at + rng.randrange(1, 9)]
        case _:
            pieces[at] = rng.choice(_TOKENS)
    return b"".join(pieces)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_mutated_file_gives_a_result_or_our_error(on_disk, tmp_path):
    for name in on_disk:
        (tmp_path / name).mkdir()
        each, rng, refused = Subject(name, tmp_path / name).write(), random.Random(name), 0
        for path in rng.choices([path for path in each.files() if path.stat().st_size], k=MUTATIONS):
            clean = path.read_bytes()
            path.write_bytes(_mutated(clean, rng))
            try:
                assert np.isfinite(each.load()[1].boxes_xywh).all(), name
            except InputError:
                refused += 1
            path.write_bytes(clean)
        assert refused, name
