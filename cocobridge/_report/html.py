"""Fill the page's template."""

from collections.abc import Mapping, Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cocobridge._model.errors import InputWarning
from cocobridge._model.output import three_places
from cocobridge._model.progress import track
from cocobridge._report import worst_images
from cocobridge._report.count_charts import FALSE, MISSED, TRUE
from cocobridge._report.drawing import Chart, label, to_svg
from cocobridge._report.figures import own_charts, shared_charts
from cocobridge._report.provenance import Provenance
from cocobridge._report.slider import slider_data
from cocobridge._report.text import printable
from cocobridge._report.views import RunView


def render(
    runs: Sequence[RunView],
    warnings: Sequence[InputWarning],
    comparison: Mapping[str, Any] | None,
    gallery: worst_images.Gallery,
    provenance: Provenance,
) -> str:
    environment = Environment(
        loader=PackageLoader("cocobridge._report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"rate": three_places, "count": "{:,}".format, "label": label}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    shared, *own = (
        _drawn(shared_charts(runs) if number < 0 else own_charts(runs[number]), number)
        for number in track(range(-1, len(runs)), "Drawing")
    )
    return environment.get_template("page.html").render(
        runs=runs,
        gt=runs[0].matcher.gt,
        warnings=warnings,
        comparison=comparison,
        shared=shared,
        own=own,
        slider=slider_data(runs),
        gallery=gallery,
        most_boxes=worst_images.BOXES,
        provenance=provenance,
        colours={"tp": TRUE, "fp": FALSE, "fn": MISSED},
    )


def _drawn(charts: Sequence[Chart], number: int) -> dict[str, tuple[Chart, list[Markup]]]:
    """matplotlib escapes the text in its SVG."""
    return {chart.name: (chart, list(map(Markup, to_svg(chart, f"{chart.name}{number}")))) for chart in charts}
