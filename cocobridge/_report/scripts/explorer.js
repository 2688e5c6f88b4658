// Bring the explorer to life.

import { all } from "cocobridge/dom.js";
import { startOverview } from "cocobridge/overview.js";
import { startRunChoice } from "cocobridge/runs.js";
import { served } from "cocobridge/sources.js";
import { change, chosenRuns, follow } from "cocobridge/view.js";
import { startViewer } from "cocobridge/viewer.js";

/** The slider and the field give one threshold to every class of every run. Empty, each keeps its own. */
function startThreshold({ runs }) {
  const [slider, field] = all("#threshold input");
  let waiting;
  for (const control of [slider, field]) {
    control.addEventListener("input", () => {
      clearTimeout(waiting);
      waiting = setTimeout(() => change({ threshold: control.value, page: "" }, true), 30);
    });
  }
  follow((view) => {
    const own = new Set(runs[chosenRuns(view, runs.length).run].thresholds);
    const first = [...own][0];
    field.placeholder = own.size > 1 ? "per class" : first;
    if (field !== document.activeElement) field.value = view.threshold ?? "";
    slider.value = view.threshold ?? first;
  });
}

const source = await served();
startRunChoice(source.tables.runs.length);
startThreshold(source.tables);
startOverview(source.tables);
startViewer(source, 24);
