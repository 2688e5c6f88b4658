// Draw a chart of lines or of dots, as `charts.Lines` and `charts.Scatter` describe them.

import { counted, fill, html, svg, swatch } from "cocobridge/dom.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [380, 250, 46, 364, 8, 210];
const DASHES = ["", "7 3", "2 2", "9 2 2 2"];

function ticks({ limits: [low, high], logarithmic }) {
  const steps = logarithmic ? Math.round(Math.log10(high / low)) : 5;
  const at = (step) => (logarithmic ? low * 10 ** step : low + ((high - low) * step) / steps);
  return Array.from({ length: steps + 1 }, (_, step) => Number(at(step).toPrecision(3)));
}

/** Each axis is its ticks, and the function that places a value. */
function framed({ across, up }, [acrossTicks, x], [upTicks, y], ...content) {
  return svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${up} against ${across}` },
    acrossTicks.map((at) => [
      svg("path", { class: "rule", d: `M${x(at)} ${TOP}V${BOTTOM}` }),
      svg("text", { x: x(at), y: BOTTOM + 16 }, at),
    ]),
    upTicks.map((at) => [
      svg("path", { class: "rule", d: `M${LEFT} ${y(at)}H${RIGHT}` }),
      svg("text", { x: LEFT - 15, y: y(at) + 4 }, at),
    ]),
    svg("text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 5 }, across),
    svg("text", { transform: `translate(12 ${(TOP + BOTTOM) / 2}) rotate(-90)` }, up),
    content,
  );
}

/** `marker` is where to rule a vertical line. */
export function drawLines(element, chart, marker) {
  const scale = chart.logarithmic ? Math.log10 : Number;
  const [low, high] = chart.limits.map(scale);
  const x = (value) => LEFT + (RIGHT - LEFT) * Math.min(Math.max((scale(value) - low) / (high - low), 0), 1);
  const y = (value) => BOTTOM - (BOTTOM - TOP) * value;
  const named = chart.lines.filter(([name]) => name);
  const dashes = (line) => DASHES[named.indexOf(line) % DASHES.length];

  const curves = chart.lines.map((line) => {
    const [name, colour, across, up] = line;
    const points = across.map((value, index) => `${x(value).toFixed(1)},${y(up[index]).toFixed(1)}`).join(" ");
    return svg("polyline", { points, stroke: colour, "stroke-dasharray": dashes(line), class: !name && "faint" });
  });
  const dots = chart.lines
    .filter((line) => line[4].every(Number.isFinite))
    .map(([, colour, , , dot]) => svg("circle", { cx: x(dot[0]), cy: y(dot[1]), r: 4.5, fill: colour }));
  const key = (line) => {
    const sample = svg("path", { d: "M0 4H22", stroke: line[1], "stroke-dasharray": dashes(line) });
    return html("span", {}, named.length > 1 ? svg("svg", { viewBox: "0 0 22 8" }, sample) : swatch(line[1]), line[0]);
  };

  const ruled = marker !== undefined && svg("path", { class: "marker", d: `M${x(marker)} ${TOP}V${BOTTOM}` });
  const axes = framed(chart, [ticks(chart), x], [ticks({ limits: [0, 1] }), y], curves, ruled, dots);
  fill(element, html("div", { class: "legend" }, named.map(key)), axes);
}

export function drawScatter(element, chart) {
  const { most, series } = chart;
  const x = (value) => LEFT + ((RIGHT - LEFT) * value) / most;
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / most;
  const marks = Array.from({ length: most / chart.step + 1 }, (_, index) => index * chart.step);
  const dots = series.flatMap(([name, colour, across, up, weights]) =>
    weights.map((weight, at) => {
      const place = { cx: x(across[at]), cy: y(up[at]), r: 3 * Math.min(weight ** 0.25, 3.5) };
      const words = `${name}. ${counted(weight, "image")} with ${across[at]} true and ${up[at]} predicted`;
      return svg("circle", { ...place, fill: colour, opacity: 0.6 }, svg("title", {}, words));
    }),
  );
  const diagonal = svg("path", { class: "marker", d: `M${LEFT} ${BOTTOM}L${RIGHT} ${TOP}` });
  const keys = series.map(([name, colour]) => html("span", {}, swatch(colour), name));
  fill(element, html("div", { class: "legend" }, keys), framed(chart, [marks, x], [marks, y], dots, diagonal));
}
