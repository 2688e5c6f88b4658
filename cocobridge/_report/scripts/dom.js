// Making elements and writing numbers. Text only ever enters the page as text nodes and attribute values.

export const one = (selector, within = document) => within.querySelector(selector);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];
export const embedded = (selector, within = document) => JSON.parse(one(selector, within).textContent);

function filled(element, attributes, children) {
  for (const name in attributes) {
    const value = attributes[name];
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : value);
  }
  if (children.length) fill(element, children);
  return element;
}

/** Replace an element's children. They may be nested in arrays, and false leaves one out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(9).filter((child) => child !== false && child !== undefined));
}

/** An attribute whose value is a function is the listener of that event. */
export const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const swatch = (colour) => html("span", { class: "swatch", style: `background: ${colour}` });

// Python rounds a half to the even digit, and the rest of the page is rounded by Python.
const threePlaces = new Intl.NumberFormat("en", { minimumFractionDigits: 3, roundingMode: "halfEven" });
const grouped = new Intl.NumberFormat("en");

export const count = (value) => grouped.format(value);
export const counted = (value, noun) =>
  `${count(value)} ${value === 1 ? noun : noun.replace(/(ch)?$/, (end) => (end ? "ches" : "s"))}`;
export const rate = (value) => (Number.isFinite(value) ? threePlaces.format(value.toFixed(60)) : "-");

export function rates(tp, fp, fn) {
  return { precision: tp / (tp + fp), recall: tp / (tp + fn), f1: (2 * tp) / (2 * tp + fp + fn) };
}

export const contains = (text, search) => text.toLowerCase().includes(search.trim().toLowerCase());

export function metricText(value, decimals) {
  if (typeof value === "string") return value || "-";
  if (!Number.isFinite(value)) return Number.isNaN(value) ? "-" : `${value < 0 ? "-" : ""}∞`;
  return decimals ? value.toFixed(decimals) : count(value);
}

/** An empty field shows the threshold that holds, so its arrows start from that and not from 0. */
export function stepFromPlaceholder(field) {
  const take = () => {
    if (field.value === "" && Number.isFinite(Number(field.placeholder))) field.value = field.placeholder;
  };
  field.addEventListener("pointerdown", take);
  field.addEventListener("keydown", ({ key }) => (key === "ArrowUp" || key === "ArrowDown") && take());
}

/** Keep the classes up to date by which the style sheet shows that a table goes on beyond its frame. */
export function markWhatScrolls(within = document) {
  for (const frame of all(".scroll", within)) {
    const mark = () => {
      const [across, down] = [frame.scrollWidth - frame.clientWidth, frame.scrollHeight - frame.clientHeight];
      frame.classList.toggle("wide", across > 1);
      frame.classList.toggle("more", across - frame.scrollLeft > 1);
      frame.classList.toggle("more-below", down - frame.scrollTop > 4);
    };
    const observer = new ResizeObserver(() => requestAnimationFrame(mark));
    for (const each of [frame, ...frame.children]) observer.observe(each);
    frame.addEventListener("scroll", mark);
  }
}
