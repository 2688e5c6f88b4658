// One choice of run, and one of baseline, for the whole page.

import { all } from "cocobridge/dom.js";
import { change, chosenRuns, follow } from "cocobridge/view.js";

export function startRunChoice(runs) {
  for (const select of all(".choice select")) {
    select.addEventListener("input", () => change({ [select.name]: select.value, page: "" }));
  }
  follow((view) => {
    const chosen = chosenRuns(view, runs);
    for (const select of all(".choice select")) select.value = chosen[select.name];
    for (const role of ["run", "baseline"]) {
      for (const part of all(`[data-${role}]`))
        part.classList.toggle("other", part.dataset[role] !== `${chosen[role]}`);
    }
  });
}
