"""What each framework calls its figures. The same tables serve to write them and to read them back."""

from cocobridge._model.options import IouType

AP_NAMES = ("AP", "AP50", "AP75", "APs", "APm", "APl")
AR_NAMES = ("AR1", "AR10", "AR100", "ARs", "ARm", "ARl")
_KEYPOINT_NAMES = ("AP", "AP50", "AP75", "APm", "APl", "AR", "AR50", "AR75", "ARm", "ARl")
_LETTERS = {"bbox": "B", "segm": "M", "keypoints": "P"}


def scale_of(framework: str) -> int:
    """Return what the framework calls a perfect score."""
    return 100 if framework == "detectron2" else 1


def keys_of(framework: str, iou_type: IouType) -> dict[str, str]:
    """Map each of the framework's keys for overall figures to the metric that it really holds."""
    yolo = "metrics/{}(" + _LETTERS[iou_type] + ")"
    match framework:
        case "detectron2":
            return {f"{iou_type}/{name}": name for name in AP_NAMES if (name, iou_type) != ("APs", "keypoints")}
        case "mmdet":
            return _spell(f"coco/{iou_type}_{{}}", "mAP mAP_50 mAP_75 mAP_s mAP_m mAP_l", AP_NAMES)
        case "sahi":
            words = "mAP mAP50 mAP75 mAP_s mAP_m mAP_l mAP50_s mAP50_m mAP50_l"
            return _spell(f"{iou_type}_{{}}", words, (*AP_NAMES, "AP50s", "AP50m", "AP50l"))
        case "torchmetrics":
            return _spell("map{}", " _50 _75 _small _medium _large", AP_NAMES) | _spell(
                "mar_{}", "1 10 100 small medium large", AR_NAMES
            )
        case "supervision":
            return _spell("{}", "map50_95 map50 map75 small_objects medium_objects large_objects", AP_NAMES)
        case "ultralytics":
            return _spell(yolo, "precision recall mAP50 mAP50-95", ("precision", "recall", "AP50", "AP"))
        case "libreyolo" if iou_type == "keypoints":
            words = "mAP50-95 mAP50 mAP75 mAP_M mAP_L AR50-95 AR50 AR75 AR_M AR_L"
            return _spell("metrics/keypoints_{}", words, _KEYPOINT_NAMES)
        case "libreyolo":
            misnamed = "precision recall mAP50 mAP50-95", ("AP", "AR100", "AP50", "AP")
            words = "mAP50-95 mAP50 mAP75 mAP_small mAP_medium mAP_large AR1 AR10 AR100 AR_small AR_medium AR_large"
            plain = _spell("metrics/{}", *misnamed) if iou_type == "bbox" else {}
            return _spell(yolo, *misnamed) | plain | _spell("metrics/{}", words, AP_NAMES + AR_NAMES)
        case "voc07" | "voc12":
            return {"mAP": "AP50", "mAP@0.75": "AP75"}
    return {name: name for name in (_KEYPOINT_NAMES if iou_type == "keypoints" else AP_NAMES + AR_NAMES)}


def class_key(framework: str, iou_type: IouType) -> tuple[str, str] | None:
    """Return the key of a class's figure, with {} for its name, and the metric that it really holds."""
    if framework.startswith("voc"):
        return "AP-{}", "AP50"
    return {"detectron2": (f"{iou_type}/AP-{{}}", "AP"), "mmdet": ("coco/{}_precision", "AP")}.get(framework)


def computes(framework: str, metric: str) -> bool:
    """Say whether the framework gives one of COCO's figures at all, under a key or only in print."""
    if framework.startswith("voc"):
        return metric in ("AP50", "AP75")
    if framework == "ultralytics":
        return metric in ("AP", "AP50", "AP75")
    if framework in ("sahi", "supervision"):
        return metric.startswith("AP")
    return framework != "mmdet" or metric not in ("AR1", "AR10")


def _spell(pattern: str, words: str, names: tuple[str, ...]) -> dict[str, str]:
    return {pattern.format(word): name for word, name in zip(words.split(" "), names, strict=True)}
