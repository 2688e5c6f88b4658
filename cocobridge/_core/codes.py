"""Every code that cocobridge can report, and whether it is a note, a stop or a warning.

A note says how the files were read, in cases where the files themselves make their meaning clear. A stop means that the
metrics would be wrong, and that cocobridge could only guess at the repair. A warning means that the metrics are right
for these files, but that there is something you should know.
"""

from typing import Literal

Outcome = Literal["note", "stop", "warning"]

_NOTES = {
    "rotated-boxes": "Both the ground truth and the predictions have rotated boxes, so rotated boxes are scored.",
    "other-benchmark": (
        "The ground truth comes from LVIS, Open Images or Cityscapes, so that benchmark's rules are used."
    ),
    "dense-scenes": "An image has more objects of one class than COCO's detection cap allows, so no cap is applied.",
    "other-grid": "You asked for other IoU thresholds or size limits than COCO's, so AP and AR differ from COCO's.",
    "repeated-detections": "A sampler repeated some images, and their detections are counted only once.",
    "images-without-ids": "Batches without image ids contain an exact copy of an image, which is counted only once.",
    "percent-scores": "The scores are percentages, so they are divided by 100.",
    "ignore-flag": "Some objects are marked `ignore`, so they are ignored.",
    "difficult-flag": "Some objects are marked `difficult`, so they are ignored.",
    "object-areas": "Some objects have an `area` of 0, so the area of their mask or box is used instead.",
    "class-spellings": "Some class names differ only in letter case, so they are scored as one class.",
    "annotation-id-zero": "An annotation has the id 0. It can be matched like any other annotation.",
    "annotation-ids-repeat": "Several annotations have the same id. All of them are scored.",
    "headline-cap-missing": "A `COCOeval`'s `maxDets` lacks 100, so `stats[0]` uses the same cap as the other APs.",
    "reading-chosen": "The format does not specify its box layout or numbering, and one interpretation clearly fits.",
    "columns-chosen": "Several columns of a table could hold the same field, and one was chosen by its name or values.",
    "files-chosen": "A folder has several kinds of file for each image, and only the label maps are read.",
    "ignored-classes": "BDD100K's `other person`, `other vehicle` and `trailer` are treated as regions to ignore.",
    "empty-frames": (
        "Nearly all frames of a long video have no objects. Such a frame is scored only if it has detections."
    ),
    "coco-rules": "The files belong to a benchmark that has its own rules, but they are scored with COCO's rules.",
    "inclusive-corners": "BDD100K's box corners are used as written, without the extra pixel that its own scripts add.",
    "one-side-rotated": (
        "Only one of the two inputs has rotated boxes, so the axis-aligned boxes around them are scored."
    ),
    "sizes-unknown": "The sizes of the images are unknown, so the metrics by object size are left out.",
    "letter-case": (
        "The name of a label file differs from that of its image only in letter case, so the two are matched."
    ),
    "common-images": "The runs cover different images, and are compared on those that all of them cover.",
    "binary-masks": "The masks contain only the values 0 and 255, so 255 is read as class 1.",
    "area-differs": (
        "The stated area of a panoptic segment differs from its number of pixels, and the pixel count is used."
    ),
    "default-sigmas": "No sigmas are given for a skeleton of K keypoints, so Ultralytics' default of 1/K is used.",
    "some-images": "`val` ran the model only on the images that `--limit` or `--where` selected.",
    "labels-reduced": (
        "The model was trained without class 0 of the masks, so that class is ignored and the others start at 1."
    ),
    "sigmas-assumed": "The keypoints are not COCO's 17, so `drift` compares them using the mean of COCO's sigmas.",
    "tracking-rules": "The tracking ground truth comes from a known benchmark, so that benchmark's rules are used.",
    "untracked-boxes": "Some of the tracker's boxes have no track id, so they are left out.",
    "people-only": (
        "A multi-class tracker is scored on MOTChallenge's pedestrians, so only its tracks of people are used."
    ),
    "classes-together": "The ground truth has tracks of several classes, and they are scored as one class.",
    "tracks-as-detections": "A tracker's output is scored as detections, so its track ids are not used.",
    "parent-category": "Roboflow's empty parent category is left out of the converted classes.",
}

_STOPS = {
    "box-format": (
        "The predicted boxes have another layout than the one they are read with, such as xyxy instead of xywh."
    ),
    "relative-boxes": "Relative coordinates are being read as pixels, or pixels as relative coordinates.",
    "resized-frame": "The predictions are still in the coordinates of the network's resized or letterboxed input.",
    "misplaced-boxes": "The predicted boxes belong to a rotated, mirrored or wrongly scaled image.",
    "voc-one-pixel": "The boxes from MMDetection or Detectron2 are one pixel off from those in VOC's XML files.",
    "angles": "The angles of the rotated boxes have another unit or direction than the one they are read with.",
    "small-angles": "The angles are read as degrees, but they are all small enough to be radians.",
    "mask-size": "Some masks do not have the same size as their image.",
    "transposed-masks": "The masks are transposed, or were encoded row by row instead of column by column.",
    "invalid-polygons": (
        "Polygons lie outside their own boxes, or list every pixel of their mask instead of its outline."
    ),
    "keypoint-order": "The predicted keypoints are in another order than those of the ground truth.",
    "class-numbering": (
        "The predicted class numbers are shifted, or are contiguous although the category ids have gaps."
    ),
    "class-mapping": "The predicted classes are numbered in another order than those of the ground truth.",
    "classes-unmatched": (
        "A labelled class cannot be predicted, and some of the model's classes are dropped or unmatched."
    ),
    "classes-in-part": "The classes are in another order in some consecutive images, as when two sets were merged.",
    "misaligned": "The predictions fit their images clearly better when they are rotated, mirrored, scaled or moved.",
    "ambiguous-classes": "Two interpretations of the class numbers fit the ground truth about equally well.",
    "names-header": "The first class name looks like a header, which would shift every name by one.",
    "image-numbering": "The predictions fit other images better than the images that they name.",
    "ambiguous-image-ids": "The image numbers fit better as file names than as ids, or the reverse.",
    "other-numbering": "The sidecar says that the results were saved for a ground truth that has different ids.",
    "partial-predictions": "The model seems to have been run on only some of the images.",
    "partial-run": "The sidecar says that the results cover only some of the images.",
    "appended-runs": "A second run was appended to the results, as `save_txt` does with label files.",
    "shards-overlap": "Two shards hold different detections for one image.",
    "image-repeated": "The output that was passed in memory has two different sets of detections for the same image.",
    "unmatched-lines": "Lines of a log start like detections, but do not match the pattern.",
    "copied-labels": "The predictions contain copies of the ground truth's labels.",
    "padding-rows": "Rows that only pad the output to a fixed length have higher scores than correct detections.",
    "ground-truth-boxes": "The ground truth's boxes have another layout or unit than the one they are read with.",
    "other-boxes": "The predictions fit another box of each object, or the box around its polygon, far better.",
    "repeated-objects": "Many objects appear twice in the ground truth.",
    "inverted-masks": "Some masks cover everything except their object.",
    "polygon-holes": "Polygons list their holes as further parts, and COCO fills those.",
    "swapped-sizes": (
        "The stated width and height of some images are swapped, and the predictions depend on those sizes."
    ),
    "wrong-sizes": "Objects lie beyond the stated size of their image, and the predictions depend on that size.",
    "wrong-areas": "Most of the stated areas are impossible, given the size of their boxes.",
    "only-crowds": "Single objects are marked as crowds, so their class has no metrics.",
    "mismatched-ids": "The annotations use ids that the file does not list, and some of the listed ids are never used.",
    "keypoints-at-origin": "Labelled keypoints lie at 0, 0, far outside their box.",
    "keypoints-without-area": "Some objects have keypoints but neither an area nor a box, so OKS cannot be computed.",
    "no-negative-classes": (
        "Federated rules need a list of the classes that are absent from each image, and there is none."
    ),
    "expanded-twice": "`--hierarchy` is applied to labels that already include the parent classes.",
    "path-replaced": "A path in a data.yaml does not exist, and cocobridge would have to guess which folder is meant.",
    "counts-capped": "Merged `evalImgs` lack detections beyond the cap, which are needed for precision, recall and F1.",
    "image-changed": "An `Evaluator` was given different images with the same id.",
    "labels-off-by-one": "The predicted class numbers are all one too high or too low.",
    "other-values": "The two label maps use different values for the same classes.",
    "soft-masks": "The predicted masks are probabilities that were never cut at a threshold.",
    "interpolated-masks": "Label maps were resized by interpolation, which leaves other classes along every edge.",
    "segments-differ": "A panoptic map and its `segments_info` list different segments.",
    "relative-points": "The predicted points are in relative coordinates instead of pixels.",
    "points-transposed": "The predicted points give y before x.",
    "several-classes": "The predicted tracks have several classes, but the ground truth has only one.",
    "depth-scale-assumed": "Depth is stored as integers, and nothing says how many units make a metre.",
    "depth-inverted": "Depth is being read as inverse depth, or inverse depth as depth.",
    "depth-unit": "The predicted depth follows the true depth, but is in another unit.",
    "saturated-depth": "Many true depths hold one largest value, which marks the sky or a missing reading.",
    "depth-turned": "The predicted depth map is rotated by 90 degrees.",
    "data-range-unknown": (
        "The true images use only a small part of their data range, so the value of white is unknown."
    ),
    "below-black": "The true images have values below black, so they seem to be still normalised.",
    "unit-range": "The restored images are on another scale than the true ones, such as 0 to 1.",
    "bgr": "The red and blue channels of the restored images are swapped.",
}

_WARNINGS = {
    # On the predictions.
    "at-chance": "The predictions fit their own images no better than they fit other images.",
    "shifted": "The predictions fit better when they are moved by a few pixels.",
    "other-box-sizes": "The predicted boxes are consistently larger or smaller than the true ones.",
    "never-predicted": "A common class is never predicted, although other classes are found.",
    "wrapped-values": "Restored values beyond black or white have wrapped around.",
    "saturated-prediction": "The predicted depths end at the largest value that their data type can hold.",
    "constant-scores": "All scores are equal, so AP depends on the order of the file.",
    "scores-out-of-range": "The scores do not run from 0 to 1, so the score threshold has to be on their scale.",
    "threshold-above-scores": "The score threshold is above 1 and above every score.",
    "unsuppressed-boxes": (
        "Most of the best detections duplicate a better one, as they do before non-maximum suppression."
    ),
    "empty-detections": "Some detections have all their coordinates at 0, and they count as false positives.",
    "no-detections": "The predictions are empty.",
    "no-predictions": "A table of predictions has no rows.",
    "images-without-detections": "Many images have no detections. The model may simply be cautious.",
    "unknown-class": "Some predictions have a class that the ground truth does not have, or the reverse.",
    "unknown-images": "Detections on images that have no labels are ignored, as the benchmark's rules require.",
    "extra-images": "Some predictions are for images that are not in the ground truth.",
    "cap-cuts-detections": "The detection cap leaves out some correct detections.",
    "only-boxes-match": "The boxes match but the masks or keypoints do not, and no known repair helps.",
    "zeroed-keypoints": "Predicted keypoints were moved to 0, 0.",
    "traced-masks": "The predicted polygons were traced from masks, so they are slightly smaller than those masks.",
    "upright-boxes": "Axis-aligned boxes are scored as rotated boxes with an angle of 0.",
    "tied-scores": "The true class has the same score as another class, which affects the top-1 or top-5 accuracy.",
    "no-scores": "The predicted points have no scores, so they cannot be ranked.",
    "outside-image": "Points or objects lie well outside their image.",
    "grey-prediction": "The restored images are grey, and the true ones are in colour.",
    "infinite-psnr": "A restored image is identical to the true image, so its PSNR is infinite.",
    "depth-far-off": "The predicted depth is far from the true depth, and the cause could not be determined.",
    "depth-unbounded": "Some predicted depths are 0 or negative, so some of the error metrics are undefined.",
    "tracks-far-off": "Hardly any of the predicted boxes in a sequence matches a true box.",
    "other-task": "The files look as if they belong to another task.",
    # On the ground truth.
    "no-objects": "The ground truth has no annotations.",
    "repeated-truth": "Many true maps are identical, although their predictions differ.",
    "areas-differ": "The stated areas are far from the areas of the masks.",
    "nothing-scored": "Every pixel of the ground truth is ignored, so there is nothing to score.",
    "no-valid-depth": "An image has no valid depth within the scored range, so it is left out.",
    "empty-boxes": "Objects have no width or no height.",
    "empty-shapes": "Rotated shapes have no area.",
    "degenerate-polygon": "Polygons of fewer than three points are left out.",
    "objects-outside": "Objects lie beyond the stated size of their image.",
    "crowd-class": "A class has only crowds, so it has no AP and no recall.",
    "unlisted-image": "Annotations of an image that the file does not list are left out.",
    "unlisted-category": "Annotations of a category that the file does not list are left out.",
    "labels-unused": "An image has a second label file, and that file is not read.",
    "images-absent": "Labels or list entries are left out because their image file does not exist.",
    "no-class-column": "A table has no class column, so all its boxes are given the same class.",
    "shapes-left-out": "Shapes that cannot be scored, such as lines, are left out.",
    "polygons-left-out": "Polygons are kept only as boxes, because the sizes of their images are unknown.",
    "tasks-unlabelled": "Label Studio tasks without an annotation are treated as images without objects.",
    "several-annotations": "Some Label Studio tasks have several annotations, and the last one is used.",
    "padded-labels": "A Hugging Face processor's labels include padding, so the metrics by object size are left out.",
    "attributes-missing": "Some images have no row in the table of attributes.",
    "unsound-value": "`COCO` scores an invalid value, such as a negative width, as pycocotools does.",
    # On the rules and the options.
    "option-unused": "An option had no effect on this input.",
    "threshold-unused": "A score threshold is given for a class that the ground truth does not have.",
    "depth-scale-unused": "`--depth-scale` had no effect, because both inputs hold floating-point values.",
    "unchecked-version": "The rules have not been checked against this release of the framework.",
    "rules-approximate": "The framework does something that cannot be reproduced from saved files.",
    "masks-redrawn": "Ultralytics redraws the masks of the ground truth, so its own mask metrics differ from these.",
    "two-rectangles": "A shape has two equally small enclosing rectangles, and the framework may use either of them.",
    "tie-order": "Many scores are equal, and the benchmark's code breaks those ties in another order.",
    "not-clipped": "Boxes are not clipped to their image, because the size of the image is unknown.",
    "empty-classes": "Under DOTA's rules, a class without objects gets an AP of 0.",
    "few-objects": "A class has so few objects that even a perfect model scores below 1 under KITTI's rules.",
    "blank-poses": "CrowdPose's rules leave out poses in which no keypoint has a confidence above 0.",
    "several-crowds": "panopticapi uses only the last crowd of a class in each image.",
    "points-dropped": "LibreYOLO's rules keep only some of an image's true points.",
    "not-finite": "LibreYOLO's rules leave out depths that are not finite, or `MeanAveragePrecision` was given NaN.",
    "too-small": "LibreYOLO's rules give an image smaller than SSIM's window a score of 0 or 1.",
    "psnr-capped": "The PSNR of an image was capped.",
    "categories-lost": "A `COCOeval` is being evaluated again after `useCats=0` replaced its category ids.",
    "no-image-ids": "Several ranks gave batches without image ids, so repeated images cannot be recognised.",
    "not-reset": "An `Evaluator` was given another epoch without `reset()`, so it scores only the latest epoch.",
    "output-unscored": "The run has masks or keypoints as well as boxes, but they could not be scored.",
    "output-not-judged": "`--max-drop` or `drift` could not check one kind of output, such as the masks.",
    # From single commands.
    "other-framework": "The report given to `diff` comes from another framework than the one that `--against` names.",
    "unknown-reported-class": "A framework's report has classes that the ground truth does not have.",
    "output-not-compared": "A report also has mask or keypoint metrics, which cannot be computed from these files.",
    "unknown-reported-figure": "A framework's report has metrics that cannot be compared.",
    "minimum-not-reached": "In some classes, no threshold reaches the minimum precision or recall.",
    "optimum-at-lowest-score": "The best threshold is the lowest score in the file, so a lower one might be better.",
    "shared-images": "The validation set and the test set share images.",
    "classes-not-tuned": "The test set has classes that the validation set does not have.",
    "nothing-compared": "No prediction reaches the score threshold, so `drift` has nothing to compare.",
    "few-detections": "There are too few detections to calibrate reliably.",
    "not-corrected": "`audit` could not make some of its corrections.",
    "not-scored": "A run in a folder, or a validation in a training loop, could not be scored.",
    "no-sidecar": "Some results files in a folder have no sidecar, so they are not listed.",
    "sidecar-unused": "A sidecar could not be read, so the page leaves out its settings.",
    "predictions-changed": "The results have changed since their sidecar was written.",
    "ground-truth-changed": "The ground truth has changed since the run was saved.",
    "train-annotations-changed": "The training annotations have changed since the run was saved.",
    "different-ground-truth": "The runs were scored on different ground truth.",
    "different-folds": "The groups of `runs --group-by` were not scored on the same folds.",
    "leak-not-checked": "The training annotations could not be read, so they were not searched for test images.",
    "trained-on-test-images": "Some test images are also in the training annotations.",
    "photos-missing": "Some image files were not found.",
    "photos-outside": "Some file names point outside the image folder, so those files are not used.",
    "photo-shape": "Some image files have another aspect ratio than the annotations state.",
    "examples-cut": "The page has no room for an example of every class.",
    "font-missing": "Some of the characters in the plots are missing from every available font.",
    # From `convert`.
    "images-not-copied": "Image files were not found, and are missing from the output.",
    "images-renamed": "Images got new names in the output.",
    "classes-renamed": "Classes got new names in the output.",
    "classes-lost": "The output format cannot list classes without objects.",
    "crowds-lost": "The output format cannot represent crowds.",
    "difficult-lost": "The output format cannot represent difficult objects.",
    "masks-lost": "The masks were left out of the output.",
    "keypoints-lost": "The keypoints were left out of the output.",
    "rotation-lost": "Rotated boxes were written as axis-aligned boxes.",
    "boxes-rounded": "Boxes were rounded to whole pixels.",
    "polygons-joined": "The parts of a mask were joined into one polygon.",
    "size-turned": "The width and height of an image are swapped in the annotations.",
    "size-contradicted": "An image file has another size than the annotations state.",
    # From `val`.
    "relative-depth": "The model predicts relative depth, so each prediction was aligned to its ground truth.",
    "display-threshold": "`--conf` is as high as a threshold for displaying boxes, and that lowers mAP.",
    "max-det-too-low": "Some images have more objects than the model is allowed to report.",
    "inverted-boxes": "The model gave boxes of negative size, which match nothing.",
    "device-unavailable": "The device is not available, so the model ran on the CPU.",
    "half-unused": "`--half` had no effect.",
    "through-sahi": "The model ran through SAHI, which applies its own thresholds and detection limits.",
    "boxes-from-masks": "SAHI replaced each box with the box around its mask.",
}

CODES: dict[str, tuple[Outcome, str]] = {
    **{code: ("note", meaning) for code, meaning in _NOTES.items()},
    **{code: ("stop", meaning) for code, meaning in _STOPS.items()},
    **{code: ("warning", meaning) for code, meaning in _WARNINGS.items()},
}
"""The outcome and the meaning of each code."""
STOPS = tuple(_STOPS)
