// A line chart of the last few minutes, with the latest readings above it.

import { duration, element } from "./page.js";

const LEAST_SECONDS = 30;

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

/** The next of 1, 2, 5, 10, 20... */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((step) => step * power >= value);
}

/** Stretches of points that have a value. */
function runs(points, field) {
  const found = [[]];
  for (const point of points) {
    if (point[field] == null) found.push([]);
    else found.at(-1).push(point);
  }
  return found.filter((run) => run.length);
}

/** `series` maps the points' fields to their labels; `format` spells a value. */
export function drawChart(figure, title, points, series, format) {
  const fields = Object.keys(series);
  const top = roundUp(Math.max(0, ...points.flatMap((point) => fields.map((field) => point[field] ?? 0))) || 1);
  const end = points.at(-1)?.time ?? 0;
  const span = Math.max(end - (points[0]?.time ?? 0), LEAST_SECONDS);
  const x = (point) => (100 * (point.time - end + span)) / span;
  const svg = shape("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": title });
  const readings = fields.map((field, index) => {
    for (const run of runs(points, field)) {
      const line = `M${run.map((point) => `${x(point)},${100 - (100 * point[field]) / top}`).join("L")}h0`;
      if (index === 0) svg.append(shape("path", { class: "area series-0", d: `${line}V100H${x(run[0])}Z` }));
      svg.append(shape("path", { class: `line series-${index}`, d: line }));
    }
    const latest = points.slice(-5).findLast((point) => point[field] != null)?.[field];
    return element(`span.series-${index}`, element("span.figure", format(latest)), element("small", series[field]));
  });
  figure.replaceChildren(
    element("figcaption", title),
    element("div.readings", readings),
    element("small", format(top)),
    svg,
    element("div.axis", element("small", `${duration(span)} ago`), element("small", "now")),
  );
}
