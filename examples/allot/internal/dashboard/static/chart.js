// Lines and stacked areas over time. The plot stretches to its box, and its labels
// are ordinary text around it, so nothing needs measuring.

import { h } from "./dom.js";
import { clock, moment, number } from "./format.js";
import { pale } from "./groups.js";
import { empty, hideTooltip, muted, showTooltip, swatch } from "./widgets.js";

const SIZE = 1000;

// chart takes series of {name, colour, values}, and a dashed guide of {name, values}.
// Values above most are drawn at it, and its label says so.
export function chart({ label, times, series, guide, stacked, format = number, most = Infinity }) {
  if (times.length < 2) return h("div.chart", empty("The first samples will be here in a few seconds."));
  const at = times.map(Date.parse);
  const [first, last] = [at[0], at.at(-1)];
  let floor = at.map(() => 0);
  const layers = series.map((s) => {
    const layer = { ...s, floor, top: s.values.map((v, i) => v + floor[i]) };
    if (stacked) floor = layer.top;
    return layer;
  });
  const peak = Math.max(...layers.map((l) => Math.max(...l.top)), ...(guide?.values ?? []));
  const highest = Math.min(most, peak) || 1;
  const ceiling = 1.06 * highest;
  const x = (time) => (time - first) / (last - first || 1);
  const y = (value) => 1 - Math.min(value, highest) / ceiling;
  const points = (values) => values.map((v, i) => `${(SIZE * x(at[i])).toFixed(1)},${(SIZE * y(v)).toFixed(1)}`);
  const levels = ticks(highest);

  const describe = (event) => {
    const plot = event.currentTarget;
    const box = plot.getBoundingClientRect();
    const time = first + ((event.clientX - box.left) / box.width) * (last - first);
    const i = at.reduce((best, t, j) => (Math.abs(t - time) < Math.abs(at[best] - time) ? j : best), 0);
    plot.style.setProperty("--cursor", 100 * x(at[i]) + "%");
    const rows = series.filter((s) => s.values[i] > 0).sort((a, b) => b.values[i] - a.values[i]).slice(0, 14);
    showTooltip(event.clientX, event.clientY, h("div.title", h("strong", moment(times[i]))),
      rows.map((s) => h("div.row", h("span", swatch(s.colour), s.name), format(s.values[i]))),
      guide && h("div.row", muted(guide.name), muted(format(guide.values[i]))));
  };

  return h("div.chart", h("div.plot", { onpointermove: describe, onpointerleave: hideTooltip },
    levels.map((level) => h("div.level", { style: { top: 100 * y(level) + "%" } }, h("span", format(level) + (level === most && peak > most ? "+" : "")))),
    h("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
      layers.map((l) => stacked
        ? h("polygon", { points: [...points(l.top), ...points(l.floor).reverse()].join(" "), style: { fill: l.colour } })
        : h("polyline", { points: points(l.top).join(" "), style: { stroke: l.colour } })),
      guide && h("polyline.guide", { points: points(guide.values).join(" ") })),
    instants(first, last).map(([time, text]) => h("span.instant", { style: { left: 100 * x(time) + "%" } }, text))));
}

// ticks returns round values from zero up to highest.
function ticks(highest) {
  const power = 10 ** Math.floor(Math.log10(highest / 5));
  const step = [1, 2, 2.5, 5, 10].map((n) => n * power).find((s) => highest / s <= 5);
  return Array.from({ length: Math.floor(highest / step + 1e-9) + 1 }, (_, i) => i * step);
}

// instants returns round local times, each with its label.
function instants(first, last) {
  const [minute, hour, day] = [60e3, 3600e3, 86400e3];
  const steps = [2e3, 5e3, 15e3, 30e3, minute, 2 * minute, 5 * minute, 15 * minute, 30 * minute, hour, 3 * hour, 6 * hour, 12 * hour, day, 2 * day];
  const step = steps.find((s) => (last - first) / s <= 7) ?? 7 * day;
  const zone = new Date(last).getTimezoneOffset() * minute;
  const found = [];
  for (let time = Math.ceil((first - zone) / step) * step + zone; time <= last; time += step) {
    const format = step < minute ? clock.second : (time - zone) % day === 0 ? clock.day : clock.minute;
    found.push([time, format(time)]);
  }
  return found;
}

// seriesOf returns a line for each coloured group, from a row of the API's chart.
export function seriesOf(history, colours, values) {
  const shown = new Set(colours.shown.map((g) => g.group));
  return history.series.filter((s) => shown.has(s.group)).map((s) => ({ name: s.group, colour: colours.of(s.group), values: values(s) }));
}

// inUseChart stacks each group's budgeted work, and all unbudgeted work on top.
export function inUseChart(history, colours, withCapacity = true) {
  const free = seriesOf(history, colours, (s) => s.unbudgeted);
  const unbudgeted = history.times.map((_, i) => free.reduce((total, s) => total + s.values[i], 0));
  return chart({
    label: "In use by each group", times: history.times, stacked: true,
    series: [...seriesOf(history, colours, (s) => s.running), { name: "unbudgeted", colour: pale("var(--other)"), values: unbudgeted }],
    guide: withCapacity && history.capacity ? { name: "healthy capacity", values: history.capacity } : undefined,
  });
}
