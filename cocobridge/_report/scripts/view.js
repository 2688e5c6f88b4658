// What the reader has chosen. It lives in the address, so that a link or the Back button restores it.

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

/** Alter some of the view; "" takes a choice back. `passing` is for small steps, which Back should skip. */
export function change(changes, passing = false) {
  history[passing ? "replaceState" : "pushState"](null, "", address({ ...current(), ...changes }));
  announce();
}

/** Call `listener` with the view, now and whenever it changes. */
export function follow(listener) {
  listeners.push(listener);
  listener(current());
}

/** Put the filters of `query` in place of those that are set. */
export function showExamples(query) {
  const cleared = Object.keys(current()).filter((name) => !LASTING.includes(name));
  change({
    ...Object.fromEntries(cleared.map((name) => [name, ""])),
    ...Object.fromEntries(new URLSearchParams(query)),
  });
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

addEventListener("popstate", announce);
addEventListener("click", (event) => {
  const link = event.target.closest("a.examples");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  showExamples(link.hash.slice(1));
});
