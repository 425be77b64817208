// Draws the dollars by day in data-chart, as lines or stacked bars. Days are UTC, as for budgets.
import uPlot from "../lib/uplot/uPlot.esm.js";
import { html, keepDrawn } from "./dom.js";

const font = '11px "Inter Variable", system-ui, sans-serif';
const dollars = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3, style: "currency", currency: "USD" }).format;
const day = new Intl.DateTimeFormat("en-US", { timeZone: "UTC", month: "short", day: "numeric" }).format;
const halfDay = 43_200;

/** A canvas cannot read CSS variables, so an element resolves them for it. */
function colour(element, variable, tone = "neutral") {
  const probe = element.appendChild(html("span", { "data-tone": tone }));
  probe.style.color = `var(${variable})`;
  const { color } = getComputedStyle(probe);
  probe.remove();
  return color;
}

/** Running totals, tallest first, so that each bar is painted over the one that includes it. */
function stacked(series) {
  let below = [];
  return series.map((one) => ({ ...one, values: (below = one.values.map((v, i) => v + (below[i] ?? 0))) })).reverse();
}

function showTooltip(plot, tooltip, chart) {
  const { idx, left } = plot.cursor;
  tooltip.hidden = idx == null;
  if (tooltip.hidden) return;
  tooltip.replaceChildren(
    html("strong", {}, chart.labels[idx]),
    ...chart.series.flatMap(({ name, tone, texts }) => [
      html("span", { class: "swatch", "data-tone": tone }, name),
      html("span", { class: "num" }, texts[idx]),
    ]),
  );
  const fits = left + 14 + tooltip.offsetWidth < plot.over.clientWidth;
  tooltip.style.left = `${fits ? left + 14 : Math.max(0, left - 14 - tooltip.offsetWidth)}px`;
}

await document.fonts.load(font);

keepDrawn("data-chart", (element, chart) => {
  const { times, bars, links } = chart;
  const series = bars ? stacked(chart.series) : chart.series;
  const axis = { font, stroke: colour(element, "--muted"), ticks: { show: false } };
  const tooltip = html("div", { class: "tooltip", hidden: "" });

  const options = {
    width: element.offsetWidth,
    height: element.offsetHeight,
    padding: [10, 12, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, click() {} }, points: bars ? { show: false } : { size: 7 } },
    scales: {
      x: { time: false, range: () => [times[0] - halfDay, times.at(-1) + halfDay] },
      y: { range: (_, min, max) => [Math.min(0, min), max > 0 ? max * 1.08 : 1] },
    },
    axes: [
      {
        ...axis,
        size: 26,
        grid: { show: false },
        splits: () => times.filter((_, i) => i % Math.ceil((times.length * 80) / element.offsetWidth) === 0),
        values: (_, ticks) => ticks.map((t) => day(t * 1000)),
      },
      {
        ...axis,
        size: 54,
        space: 40,
        grid: { stroke: colour(element, "--line"), width: 1 },
        values: (_, ticks) => ticks.map((tick) => dollars(tick)),
      },
    ],
    series: [
      {},
      ...series.map(({ tone }) => {
        const fill = colour(element, "--fill", tone);
        return bars
          ? { fill, width: 0, points: { show: false }, paths: uPlot.paths.bars({ size: [0.68, 40] }) }
          : { stroke: fill, width: 1.75, points: { size: 5, fill } };
      }),
    ],
    hooks: { setCursor: [(plot) => showTooltip(plot, tooltip, chart)] },
  };

  const plot = new uPlot(options, [times, ...series.map(({ values }) => values)], element);
  plot.over.append(tooltip);
  plot.over.addEventListener("click", (event) => {
    const link = links[plot.posToIdx(event.clientX - plot.over.getBoundingClientRect().left)];
    if (link) location.assign(link);
  });
  return () => plot.destroy();
});
