// What the reader has chosen. It lives in the address, so that a link or the Back button restores it.

import { all } from "cocobridge/dom.js";

const LASTING = ["run", "baseline", "threshold", "sort", "show"];
const listeners = [];

export const current = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

const address = (view) => {
  const given = Object.entries(view).filter(([, value]) => value !== "" && value !== undefined);
  return `#${new URLSearchParams(given)}`;
};

function announce() {
  for (const listener of listeners) listener(current());
}

/** Change part of the view. "" clears a choice. `passing` is for small steps, which the Back button should skip. */
export function change(changes, passing = false) {
  const state = passing ? history.state : { from: address(current()) };
  history[passing ? "replaceState" : "pushState"](state, "", address({ ...current(), ...changes }));
  announce();
}

/** Clear some choices. If that gives the previous view, go back to it, so that the history does not hold it twice. */
export function undo(...names) {
  change(Object.fromEntries(names.map((name) => [name, ""])), true);
  if (history.state?.from === address(current())) history.back();
}

/** Call `listener` with the view, now and whenever it changes. */
export function follow(listener) {
  listeners.push(listener);
  listener(current());
}

/** Put the filters of `query` in place of those that are set. A type alone narrows the class that is chosen. */
export function showExamples(query) {
  const asked = Object.fromEntries(new URLSearchParams(query));
  const kept = Object.keys(asked).join() === "type" ? [...LASTING, "class"] : LASTING;
  const cleared = Object.keys(current()).filter((name) => !kept.includes(name));
  change({ ...Object.fromEntries(cleared.map((name) => [name, ""])), ...asked });
  document.querySelector("#images").scrollIntoView();
}

/** Read a choice that is a position among `length` things. An address may have been edited, or be another set's. */
export function position(text, length, otherwise) {
  return /^\d+$/.test(text) && Number(text) < length ? Number(text) : otherwise;
}

/** The positions of the run that is shown, and of the one that it is set against. */
export function chosenRuns(view, runs) {
  return { run: position(view.run, runs, Math.min(1, runs - 1)), baseline: position(view.baseline, runs, 0) };
}

/** One choice of run, and one of baseline, hold for the whole page. */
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

addEventListener("popstate", announce);
addEventListener("click", (event) => {
  const link = event.target.closest("a.examples");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  showExamples(link.hash.slice(1));
});
