// Start the explorer, given the module that selects a task's examples.

import { all, markWhatScrolls, stepFromPlaceholder } from "cocobridge/dom.js";
import { startGallery } from "cocobridge/gallery.js";
import { startOverview } from "cocobridge/overview.js";
import { served } from "cocobridge/sources.js";
import { change, chosenRuns, follow, startRunChoice } from "cocobridge/view.js";

/**
 * The slider and the field set one threshold for all classes and runs. While the field is empty, each keeps its own.
 */
function startThreshold({ runs }) {
  const [slider, field] = all("#threshold input");
  if (!slider) return;
  let waiting;
  for (const control of [slider, field]) {
    control.addEventListener("input", () => {
      clearTimeout(waiting);
      waiting = setTimeout(() => change({ threshold: control.value, page: "" }, true), 30);
    });
  }
  stepFromPlaceholder(field);
  follow((view) => {
    const own = new Set(runs[chosenRuns(view, runs.length).run].thresholds);
    const first = [...own][0];
    field.placeholder = own.size > 1 ? "per class" : first;
    if (field !== document.activeElement) field.value = view.threshold ?? "";
    slider.value = view.threshold ?? first;
  });
}

export async function start(task) {
  const source = await served();
  startRunChoice(source.tables.runs.length);
  startThreshold(source.tables);
  startOverview(source, task);
  startGallery(source, task, task.PER_PAGE);
  markWhatScrolls();
}
