"""`--by`, `--where` and `--attributes`, for every task. A slice of images is those images scored alone."""

import re
from urllib.request import ProxyHandler, build_opener

import pandas as pd
import pytest

import cocobridge as cb
from tests.every_task.cases import (
    HEADLINE,
    UNITS,
    every_task,
    fed,
    file_name,
    inputs,
    options,
    quiet,
    samples,
    scored,
    two_runs,
)
from tests.tasks.files import codes

pytestmark = quiet


def weather(task, images=12):
    """Every third image is of the night."""
    names = list(map(file_name, samples(task, images=images)))
    return pd.DataFrame({"file_name": names, "time": ["day" if row % 3 else "night" for row in range(images)]})


def alone(task, rows, harm=0.3):
    return cb.evaluate(*inputs(task, samples(task, harm, 12)[rows]), **options(task)).metrics


@every_task
def test_a_condition_picks_images_by_attribute_or_by_name(task):
    night = scored(task, images=12, attributes=weather(task), where="time=night")
    assert (night.metrics, night.to_dict()["where"]) == (alone(task, slice(0, None, 3)), ["time=night"])
    assert scored(task, images=12, where="file_name=01*").metrics == alone(task, slice(10, None))


@every_task
def test_each_slice_has_its_metrics_and_an_interval(task):
    result, name = scored(task, images=12, attributes=weather(task), by="time", resamples=100), HEADLINE[task]
    day, night = result.to_dict()["slices"]
    assert (day["value"], day[UNITS[task]], night["metrics"]) == ("day", 8, alone(task, slice(0, None, 3)))
    row = result.slices.iloc[0]
    assert row[f"{name}_low"] <= row[name] <= row[f"{name}_high"]
    assert result.flat()[f"time/night/{name}"] == night["metrics"][name]


@every_task
def test_a_slice_can_be_required_and_compared(task):
    name, table = HEADLINE[task], weather(task)
    expected = [alone(task, slice(0, None, 3), harm)[name] for harm in (0.05, 0.6)]
    assert scored(task, 0.05, 12, attributes=table, require=f"time=night:{name}>=0.01").gates[0]["value"] == expected[0]
    slices = cb.compare(*two_runs(task, 12), **options(task), attributes=table, by="time", resamples=0).slices
    row = slices.set_index(["value", "metric"]).loc["night", name]
    assert [row["baseline"], row["figure"]] == expected


@every_task
def test_an_evaluator_is_sliced_too(task):
    each = samples(task, images=12)
    evaluator = fed(task, each, truth=inputs(task, each)[0])
    result = cb.evaluate(evaluator, attributes=weather(task), where="time=night")
    assert result.metrics == pytest.approx(alone(task, slice(0, None, 3)))


@every_task
def test_what_cannot_be_sliced_is_named(task):
    assert "attributes-missing" in codes(scored(task, images=12, attributes=weather(task)[:9]))
    with pytest.raises(cb.OptionError, match=r"no field 'tim'.*time"):
        scored(task, images=12, attributes=weather(task), by="tim")
    with pytest.raises(cb.OptionError, match=f"No {UNITS[task][:-1]} of"):
        scored(task, images=12, attributes=weather(task), where=["time=night", "file_name=001*"])
    whole = scored(task, images=12).to_dict()
    with pytest.raises(cb.InputError, match=r"other settings \(where None"):
        scored(task, images=12, where="file_name=00*", baseline=whole, max_drop=0.01)


def test_the_pages_of_another_task_list_the_slices(tmp_path):
    given = inputs("depth", samples("depth"))
    slicing = {"task": "depth", "attributes": weather("depth"), "by": "time"}
    value = alone("depth", slice(0, None, 3))["abs_rel"]
    page = cb.report(*given, **slicing, resamples=0, output=tmp_path / "page.html").output.read_text()
    assert re.search(f"time=night</a></th><td[^>]*>4</td><td[^>]*>{value:.4f}", page)
    with cb.explore(*given, **slicing, browser=False) as explorer:
        page = build_opener(ProxyHandler({})).open(f"{explorer.url}slices/0").read()
    assert f'["4","{value:.4f}"]'.encode() in page
