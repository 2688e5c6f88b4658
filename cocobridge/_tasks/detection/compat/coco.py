"""`cocobridge.COCO`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cocobridge._core.collector import collector_paused
from cocobridge._core.columns import Classes, Detections, GroundTruth, Images
from cocobridge._core.errors import InputError, InvalidValueError
from cocobridge._core.findings import Finding, emit_warnings, warnings_among
from cocobridge._core.options import InputOptions
from cocobridge._io.detections import read_predictions, resolve
from cocobridge._io.files.json_files import is_json_lines
from cocobridge._io.files.source import Source
from cocobridge._io.ground_truth import id_order
from cocobridge._io.raw import Predictions
from cocobridge._tasks.detection.compat.reference import ReferenceCOCO, overridden, quietly
from cocobridge._tasks.detection.compat.stored import StoredResults, StoredTruth, as_written, results_dataset

_DICTS = ("dataset", "anns", "imgs", "cats", "imgToAnns", "catToImgs")
_READERS = {name: getattr(ReferenceCOCO, name) for name in ("getAnnIds", "loadAnns", "annToRLE")}


class COCO(ReferenceCOCO):  # type: ignore[misc]
    """A drop-in replacement for pycocotools' `COCO`, which loads the file into arrays.

    `dataset`, `anns` and the other dicts are built when you first read one of them. From then on cocobridge uses the
    dicts, so your edits to them take effect. Keyword arguments are the input options of `evaluate`. Nothing is printed.
    """

    dataset: dict[str, Any]
    _stored: StoredTruth | StoredResults | None = None

    def __init__(self, annotation_file: Any = None, **options: Any) -> None:
        if annotation_file is None:
            super().__init__()
            return
        source = Source(annotation_file)
        if isinstance(annotation_file, dict) and not options:
            self._adopt(annotation_file)
            return
        try:
            with collector_paused():
                self._stored = StoredTruth(source, InputOptions(**options))
        except InputError as error:
            # Captions, or a box of negative width, are no reason for a drop-in replacement to fail.
            if options or not source.head.startswith(b"{") or is_json_lines(source) or "images" not in source.json:
                raise
            try:
                self._adopt(source.json)
            except (KeyError, TypeError):
                raise error from None
            _warn_if_invalid(error)

    @collector_paused()
    def __getattr__(self, name: str) -> Any:
        if name not in _DICTS or self._stored is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        assigned = {key: vars(self)[key] for key in _DICTS if key in vars(self)}
        self._adopt(self._stored.dataset())
        self.__dict__.update(assigned)
        return getattr(self, name)

    def createIndex(self) -> None:
        dataset = self.dataset
        self._stored = None
        self.dataset = dataset
        with quietly():
            ReferenceCOCO.createIndex(self)

    def getImgIds(self, imgIds: Any = (), catIds: Any = ()) -> list[Any]:
        stored = stored_in(self)
        if isinstance(stored, StoredTruth) and np.size(imgIds) == np.size(catIds) == 0:
            return list(stored.image_ids)
        return list(super().getImgIds(imgIds, catIds))

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> list[Any]:
        stored = stored_in(self)
        if isinstance(stored, StoredTruth) and np.size(catNms) == np.size(supNms) == np.size(catIds) == 0:
            return [stored.gt.classes.ids[label] for label in stored.gt.classes.listed]
        return list(super().getCatIds(catNms, supNms, catIds))

    def loadRes(self, resFile: Any, **options: Any) -> "COCO":
        """Load predictions from a path in any supported format, COCO records, an N x 7 array, or a framework's output.

        Your records are not changed. Keyword arguments are the input options of `evaluate`. You can also call
        `COCO.loadRes(gt, results)` with pycocotools' own object as `gt`.
        """
        source, chosen, results = Source(resFile), InputOptions(**options), COCO()
        if isinstance(source.first_item, dict) and "caption" in source.first_item:
            results._adopt(results_dataset(self, source.json))
            return results
        plain = replace(chosen, format=None) == InputOptions()
        gt = _frame(self, source if plain else None)
        if chosen == InputOptions() and names_agree_with_ids(source, gt.classes):
            chosen = InputOptions(format="coco")
        chosen = as_written(chosen)
        predictions = _read(source, chosen)
        verbatim = plain and _is_verbatim(predictions, source, gt)
        try:
            detections = resolve(predictions, gt, chosen)
        except InvalidValueError as error:
            if not verbatim:
                raise
            _warn_if_invalid(error)
            results._adopt(results_dataset(self, _records(source)))
            return results
        emit_warnings(warnings_among(each.as_warning() for each in detections.findings))
        original: Any = None
        if verbatim and not isinstance(source.value, np.ndarray):
            original = source.data if source.is_file else [dict(record) for record in source.value]
        results.__dict__.clear()
        detections = _with_narrow_areas(detections, source) if verbatim else detections
        results._stored = StoredResults(self, gt, detections, original)
        if verbatim and predictions.has_box is not None:
            results.createIndex()  # pycocotools lets the first record decide where every area comes from.
        return results

    def _adopt(self, dataset: dict[str, Any]) -> None:
        self.dataset = dataset
        COCO.createIndex(self)


def stored_in(coco: Any) -> StoredTruth | StoredResults | None:
    """Return the arrays of one of our `COCO` objects, or None once its dicts have been built or overridden."""
    if not isinstance(coco, COCO) or not vars(coco).keys().isdisjoint(_DICTS) or overridden(coco, _READERS):
        return None
    return coco._stored


def annotations_on(coco: Any, image_ids: Any) -> list[dict[str, Any]]:
    """Return the annotations that pycocotools would load for these images, or for all if none is given."""
    return list(coco.loadAnns(coco.getAnnIds(imgIds=image_ids)))


def _frame(coco: Any, results: Source | None) -> GroundTruth:
    """Return the images and classes to read results against. For a batch, only its own images are included."""
    stored = stored_in(coco)
    if isinstance(stored, StoredTruth):
        if results is None or (batch := images_mentioned(results, stored.image_rows)) is None:
            return stored.gt
        rows = np.sort([stored.image_rows[key] for key in batch])
        return without_objects(stored.gt.images[rows], stored.gt.classes)
    batch = None if results is None else images_mentioned(results, coco.imgs)
    images = images_of(coco.imgs[key] for key in batch or coco.imgs)
    return without_objects(images, classes_in(coco.cats.values()))


@collector_paused()
def _read(source: Source, options: InputOptions) -> Predictions:
    """Read the predictions. If only their keypoints are invalid, warn and read the boxes and masks."""
    try:
        return read_predictions(source, options)
    except InputError as error:
        first = source.first_item
        if options.iou_type or not (isinstance(first, dict) and {"bbox", "keypoints"} <= first.keys()):
            raise
        predictions = read_predictions(source, replace(options, iou_type="segm" if "segmentation" in first else "bbox"))
        emit_warnings(warnings_among([Finding("unsound-value", f"{error} The boxes can still be scored.")]))
        return predictions


def _is_verbatim(predictions: Predictions, source: Source, gt: GroundTruth) -> bool:
    """Say whether pycocotools could read these predictions, and would interpret their ids in the same way."""
    first = source.first_item
    return (
        predictions.format == "coco"
        and (isinstance(source.value, np.ndarray) or (first is not None and not isinstance(first["score"], str)))
        and set(predictions.images.values) <= set(gt.images.ids)
        and set(map(type, predictions.classes.values)) <= set(map(type, gt.classes.ids))
    )


def _records(source: Source) -> Any:
    if not isinstance(source.value, np.ndarray):
        return source.json
    with quietly():
        return ReferenceCOCO().loadNumpyAnnotations(source.value)


def _with_narrow_areas(detections: Detections, source: Source) -> Detections:
    """Round areas to the boxes' own float type, as pycocotools does. That can move a box into another size range."""
    box = source.value if isinstance(source.value, np.ndarray) else source.first_item.get("bbox")
    dtype = np.asarray(box).dtype
    if detections.given_boxes_xywh is None or dtype not in (np.float16, np.float32):
        return detections
    return replace(detections, area=detections.area.astype(dtype).astype(np.float64))


def _warn_if_invalid(error: InputError) -> None:
    if isinstance(error, InvalidValueError):
        emit_warnings(warnings_among([Finding("unsound-value", f"{error} It is scored as pycocotools scores it.")]))


def images_mentioned(source: Source, known: Mapping[Any, Any]) -> set[Any] | None:
    """Return the images of a batch: a list of records on a few of the `known` images, by id. None for anything else."""
    first = source.value[0] if isinstance(source.value, list) and source.value else None
    if not isinstance(first, dict) or "category_id" not in first or "file_name" in first:
        return None
    try:
        ids = {record["image_id"] for record in source.value}
    except (KeyError, TypeError):
        return None
    return ids if 4 * len(ids) < len(known) and all(key in known for key in ids) else None


def images_of(records: Iterable[Mapping[str, Any]]) -> Images:
    """Build the images. A missing or negative size is treated as unknown, since boxes do not need it."""
    by_id = {_plain(record["id"]): record for record in records}
    ids = tuple(sorted(by_id, key=id_order))
    sizes = np.array([[by_id[key].get(side) or 0 for side in ("width", "height")] for key in ids], dtype=np.float64)
    names = tuple(str(by_id[key].get("file_name") or "") for key in ids)
    return Images(ids, names, np.where(sizes > 0, sizes, 0).reshape(-1, 2))


def classes_in(records: Iterable[Mapping[str, Any]]) -> Classes:
    names = {_plain(record["id"]): str(record.get("name", record["id"])) for record in records}
    labels = {key: label for label, key in enumerate(sorted(names, key=id_order))}
    return Classes(tuple(labels), tuple(names[key] for key in labels), tuple(labels[key] for key in names))


def without_objects(images: Images, classes: Classes) -> GroundTruth:
    if not (images and classes):
        raise InputError("The ground truth lists no images or no categories, so no results can be loaded for it.")
    return GroundTruth.without_objects(images, classes)


def names_agree_with_ids(source: Source, classes: Classes) -> bool:
    """Say whether the records have a `category_name` that never contradicts their `category_id`, as SAHI's can."""
    first = source.first_item
    if not isinstance(first, dict) or "category_name" not in first or first.get("image_id") is None:
        return False
    ids = dict(zip(classes.names, classes.ids, strict=True))
    return all(
        ids.get(str(record.get("category_name")), record.get("category_id")) == record.get("category_id")
        for record in source.json
        if isinstance(record, dict)
    )


def _plain(key: Any) -> Any:
    return key.item() if isinstance(key, np.generic) else key
