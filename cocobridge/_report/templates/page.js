"use strict";
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const one = (selector) => document.querySelector(selector);

function showTab(tabs, chosen) {
  all(".choice button", tabs).forEach((button, index) => button.setAttribute("aria-pressed", index === chosen));
  all(".tab", tabs).forEach((tab, index) => tab.classList.toggle("other", index !== chosen));
}

// Names start from the first and numbers from the largest. What is undefined is always last.
function sortBy(heading) {
  const body = heading.closest("table").tBodies[0];
  const column = heading.cellIndex;
  const ascending = heading.ariaSort ? heading.ariaSort === "descending" : column === 0;
  all("th", heading.parentElement).forEach((other) => other.removeAttribute("aria-sort"));
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const key = (row) => row.cells[column].dataset.value ?? row.cells[column].textContent;
  const order = column ? (a, b) => a - b : new Intl.Collator(undefined, { numeric: true }).compare;
  const rows = [...body.rows].sort((a, b) => !key(a) - !key(b) || order(key(a), key(b)) * (ascending ? 1 : -1));
  body.append(...rows);
}

const data = JSON.parse(one("#data").textContent);

// Python rounds a half to the even digit, and the rest of the page is rounded by Python.
const threePlaces = new Intl.NumberFormat("en", { minimumFractionDigits: 3, roundingMode: "halfEven" });

function showCounts() {
  const position = Number(one("#slider").value);
  const threshold = data.thresholds[position];
  const labels = one("#class").value === "" ? [...data.objects.keys()] : [Number(one("#class").value)];
  const sum = (value) => labels.reduce((total, label) => total + value(label), 0);
  const rate = (part, whole) => (whole ? threePlaces.format((part / whole).toFixed(60)) : "-");
  one("#score").value = threshold;
  one("#slider").setAttribute("aria-valuetext", threshold);
  data.runs.forEach((run, index) => {
    const tp = sum((label) => run.tp[label][position]);
    const fp = sum((label) => run.fp[label][position]);
    const fn = sum((label) => data.objects[label]) - tp;
    const texts = [tp, fp, fn].map((count) => count.toLocaleString("en"));
    texts.push(rate(tp, tp + fp), rate(tp, tp + fn), rate(2 * tp, 2 * tp + fp + fn));
    all("td", one("#counts tbody").rows[index]).forEach((cell, column) => (cell.textContent = texts[column]));
  });
  const [low, high] = data.range;
  const share = Math.min(Math.max((threshold - low) / (high - low), 0), 1);
  one("#threshold").style.setProperty("--at", `${share * 100}%`);
}

document.body.classList.add("live");
for (const tabs of all(".tabs")) {
  all(".choice button", tabs).forEach((button, index) => button.addEventListener("click", () => showTab(tabs, index)));
  showTab(tabs, 0);
}
for (const heading of all(".sortable thead th")) heading.addEventListener("click", () => sortBy(heading));
for (const picture of all(".scene svg")) {
  const enlarge = () => {
    picture.parentElement.classList.toggle("large");
    picture.scrollIntoView({ block: "nearest" });
  };
  picture.addEventListener("click", enlarge);
  picture.addEventListener("keydown", (event) => event.key === "Enter" && enlarge());
}
for (const control of all("#slider, #class")) control.addEventListener("input", showCounts);
showCounts();
