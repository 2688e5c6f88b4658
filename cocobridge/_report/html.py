"""Fill a page's template."""

from base64 import b64encode
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cocobridge._core.errors import counted
from cocobridge._core.output import threshold_text
from cocobridge._core.typesetting import printable
from cocobridge._report.charts import cell_text
from cocobridge._report.terminal import heading


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(modules=_modules(), **values)


@cache
def _environment() -> Environment:
    """It keeps the compiled templates, which take longer to compile than a small report takes to write."""
    environment = Environment(
        loader=PackageLoader("cocobridge._report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "cell": cell_text,
        "heading": heading,
        "counted": counted,
        "threshold": threshold_text,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": _plain}
    return environment


def data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(data).decode()}"


def _modules() -> dict[str, str]:
    """Return an import map that holds the scripts themselves, so that one file needs no bundler."""
    scripts = sorted(files("cocobridge._report").joinpath("scripts").iterdir(), key=lambda script: script.name)
    return {f"cocobridge/{script.name}": data_url("text/javascript", script.read_bytes()) for script in scripts}


def _plain(value: Any) -> Any:
    """Convert NumPy's values and charts to something that JSON can hold."""
    return value.tolist() if hasattr(value, "tolist") else vars(value)
