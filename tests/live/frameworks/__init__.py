"""Drivers that hand given detections to the real frameworks. Each module has the same two functions.

`live(gt, detections)` gives the framework's own objects, one per image in the order of `gt["images"]`.

`evaluate(gt, detections, out=None, **options)` runs its evaluator, saves its files in the folder `out`, and gives

    versions   the packages that took part
    scale      1 or 100, for `metrics`
    metrics    what the framework returned, under its own keys and with its own rounding
    unrounded  {iou type: {AP, AP50, AP75, per_class: {name: AP}}}, from 0 to 1

`gt` is a COCO dict and `detections` are COCO results with a `bbox`, best score first within an image. Masks and
keypoints are used too where the records and the framework have them. `options` go to the framework's evaluator.
"""

from tests.live.frameworks import stubs

stubs.stay_offline()
stubs.replace_mmcv_operators()
