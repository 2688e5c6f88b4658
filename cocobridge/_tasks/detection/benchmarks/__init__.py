"""The rules of each benchmark and framework. To add one, write a module and list it in `BENCHMARKS`."""

import re

from cocobridge._core.columns import GroundTruth
from cocobridge._core.errors import OptionError
from cocobridge._core.findings import Finding
from cocobridge._engine.geometry import Geometry
from cocobridge._engine.matching import Matcher
from cocobridge._engine.rules import Rules
from cocobridge._geometry import geometry_named
from cocobridge._tasks.detection.benchmarks import (
    bdd100k,
    cityscapes,
    coco,
    crowdhuman,
    crowdpose,
    detectron2,
    dota,
    kitti,
    libreyolo,
    lvis,
    mmdet,
    mmrotate,
    open_images,
    sahi,
    supervision,
    torchmetrics,
    ultralytics,
    visdrone,
    voc,
)
from cocobridge._tasks.detection.benchmarks.benchmark import Benchmark

BENCHMARKS: tuple[type[Benchmark], ...] = (
    coco.Coco,
    detectron2.Detectron2,
    mmdet.MMDetection,
    torchmetrics.TorchMetrics,
    supervision.Supervision,
    libreyolo.LibreYolo,
    sahi.Sahi,
    ultralytics.Ultralytics,
    voc.Voc07,
    voc.Voc12,
    lvis.Lvis,
    lvis.LvisFixed,
    open_images.OpenImages,
    crowdhuman.CrowdHuman,
    dota.Dota,
    mmrotate.MMRotate,
    cityscapes.Cityscapes,
    kitti.Kitti,
    kitti.KittiR11,
    visdrone.VisDrone,
    bdd100k.Bdd100k,
    crowdpose.CrowdPose,
)
NAMES = tuple(kind.name for kind in BENCHMARKS)


def benchmark_named(text: str) -> Benchmark:
    """Look up NAME[@VERSION]. A version is padded to three parts, so 8.3 means 8.3.0."""
    name, at, version = str(text).strip().lower().partition("@")
    kind = next((kind for kind in BENCHMARKS if name in (kind.name, *kind.aliases)), None)
    if kind is None:
        raise OptionError(f"There are no rules called {text!r}. Choose from {', '.join(NAMES)}.")
    if not at:
        return kind(text)
    if not re.fullmatch(r"v?\d{1,9}(\.\d{1,9}){0,2}", version):
        raise OptionError(f"{text!r} does not end in a version number. Write it as in ultralytics@8.4.36.")
    version = version.lstrip("v")
    if within := [each for each in kind.generations if each.startswith(f"{kind.name}@{version}.")]:
        raise OptionError(f"The rules changed within {text!r}. Give the full version, as in {within[-1]}.")
    return kind(text, (*map(int, version.split(".")), 0, 0)[:3])


def benchmarks_for(geometry: Geometry) -> list[Benchmark]:
    """List every distinct set of rules that scores this geometry."""
    kinds = (kind for kind in BENCHMARKS if geometry.name in kind.iou_types)
    return [benchmark_named(label) for kind in kinds for label in kind.generations or [kind.name]]


def owners_of(gt: GroundTruth) -> list[Benchmark]:
    """List the benchmarks that recognise this ground truth as their own."""
    return [each for each in (kind() for kind in BENCHMARKS) if each.owns(gt)]


def findings_on(matcher: Matcher, followed: Benchmark, rules: Rules) -> list[Finding]:
    """Return the benchmark's warnings about this input."""
    return [*followed.check_input(matcher, rules), *followed.caveats(matcher.geometry)]


def suspicions(matcher: Matcher, followed: Benchmark) -> list[Finding]:
    """Ask the other benchmarks whether the predictions only fit under their rules."""
    others = {each.family: each for each in (kind() for kind in BENCHMARKS) if matcher.geometry.name in each.iou_types}
    return list(filter(None, (each.suspect(matcher) for family, each in others.items() if family != followed.family)))


def overall_keys(benchmark: Benchmark, iou_type: str) -> list[str]:
    """List a benchmark's own keys for its overall metrics, without the per-class keys."""
    return list(benchmark.keys(geometry_named(iou_type)))


def benchmark_of(origin: str | None, geometry: Geometry) -> Benchmark | None:
    """Return the rules of a format or framework, if it has its own for this geometry.

    Predictions in a data set's format give None, because they do not prove that the ground truth is that data set's.
    """
    for kind in BENCHMARKS:
        if str(origin).lower() in (kind.name, *kind.aliases, *kind.formats) and geometry.name in kind.iou_types:
            return kind() if kind.has_own_keys and not kind.differs_in else None
    return None
