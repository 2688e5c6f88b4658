"""Score one workload with one library's COCO and COCOeval, and print AP as JSON.

usage: contender.py LIBRARY IOU_TYPE GT DT [DT_ARRAY.npy]

The IoU type `lvis` is boxes under LVIS's rules. With an N x 7 array, the ground truth and the array are
loaded first, and the rest is timed here.
"""

import json
import sys
import time
from importlib import import_module


def classes(library):
    if library == "pycocotools":
        return import_module("pycocotools.coco").COCO, import_module("pycocotools.cocoeval").COCOeval
    module = import_module(library.replace("-", "_"))
    return module.COCO, module.COCOeval_faster if library == "faster-coco-eval" else module.COCOeval


def main(library, iou_type, gt_path, results, array_path=None):
    coco, cocoeval = classes(library)
    gt = coco(gt_path)
    if array_path:
        results = import_module("numpy").load(array_path)
    start = time.perf_counter()
    found = gt.loadRes(results)
    loaded = time.perf_counter()
    evaluator = cocoeval(gt, found, "bbox", lvis_style=True) if iou_type == "lvis" else cocoeval(gt, found, iou_type)
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    done = time.perf_counter()
    timed = {"seconds": done - loaded, "with loadRes": done - start} if array_path else {}
    print(json.dumps({"metrics": {"AP": float(evaluator.stats[0])}, **timed}))


if __name__ == "__main__":
    main(*sys.argv[1:])
