// Draws a vector, or a few of them, as lines that keep each pixel's least and greatest value.

import { Blocks } from "./blocks.js";
import { Chart, cellsBetween, positionAxis, roomIn } from "./chart.js";
import { cssColor, lineColors, markOf } from "./colors.js";
import { element } from "./dom.js";
import { uPlot } from "./vendor/uplot.js";

const HEIGHT = 200;

/** The values' axis. uPlot finds no ticks for extreme values, so it is given them in a `unit`. */
function valueAxis(values) {
  const finite = values.filter((value) => value !== null);
  const [min, max] = finite.length ? [Math.min(...finite), Math.max(...finite)] : [0, 0];
  const reach = Math.max(-min, max) || 1;
  const unit = Math.max(1e-300, 10 ** Math.floor(Math.log10(reach)));
  const [low, high] = [min / unit, max / unit];
  const margin = high > low ? Math.max((high - low) / 20, 1e-9) : 1;
  const text = (tick) => {
    const value = Number((tick * unit).toPrecision(12));
    return value !== 0 && (unit >= 1e6 || unit < 1e-4) ? value.toExponential() : String(value);
  };
  const size = (_, texts) => 20 + 7 * Math.max(6, ...(texts ?? []).map(({ length }) => length));
  const axis = { size, values: (_, ticks) => ticks.map(text) };
  return { unit, range: [low - margin, high + margin], axis };
}

function keyOf(axis, first, colors) {
  const entries = colors.map((color, line) => {
    const swatch = element("span", { className: "stroke" });
    swatch.style.backgroundColor = color;
    return element("div", {}, swatch, `${first + line} on axis ${axis}`);
  });
  return element("div", { className: "legend" }, ...entries);
}

/** `{chart, note, cellAt(event), highlight(row, column)}`. Lines run along the longer side. */
export async function lineChart({ plane, area, box, signal, onZoom }) {
  const runsDown = plane.rows > plane.columns;
  const inOrder = (along, beside) => (runsDown ? [along, beside] : [beside, along]);
  const [first, firstLine] = inOrder(area.top, area.left);
  const [length, lineCount] = inOrder(area.rows, area.columns);
  const [alongAxis, besideAxis] = inOrder(plane.rowAxis, plane.columnAxis);
  const step = Math.ceil(length / roomIn(box));
  const blocks = await new Blocks(plane, area, ...inOrder(step, 1)).fill(signal);

  const starts = Array.from({ length: Math.ceil(length / step) }, (_, n) => first + n * step);
  const blockAt = (at, line) => blocks.blockAt(...inOrder(at, firstLine + line));
  const extremes = (block) => [blocks.least[block], blocks.greatest[block]].sort((a, b) => a - b);
  const numberAt = (place) => (place < 0 ? null : Number(blocks.valueIn(place)));
  // Two points to a block, unless it has one value.
  const count = step > 1 ? 2 : 1;
  const xs = starts.flatMap((at) => [at, Math.min(at + step, first + length) - 1].slice(0, count));
  const colors = lineColors().slice(0, lineCount);
  const lines = colors.map((_, line) =>
    starts.flatMap((at) => extremes(blockAt(at, line)).slice(0, count).map(numberAt)),
  );
  const { unit, ...y } = valueAxis(lines.flat());

  const chart = new Chart(box, {
    label: `Line chart of ${length} values${lineCount > 1 ? ` on each of ${lineCount} lines` : ""}`,
    width: roomIn(box),
    height: HEIGHT,
    x: { range: [first - 0.5, first + length - 0.5], axis: positionAxis(alongAxis) },
    y,
    series: colors.map((stroke) => ({ stroke, width: 1.25 })),
    data: [xs, ...lines.map((line) => line.map((value) => value && value / unit))],
    paint(plot) {
      for (const place of blocks.odd.filter((each) => each >= 0)) {
        const x = plot.valToPos(inOrder(...blocks.cellOf(place))[0], "x", true);
        plot.ctx.fillStyle = cssColor(markOf(blocks.valueIn(place)).color);
        plot.ctx.fillRect(x - uPlot.pxRatio, plot.bbox.top, 2 * uPlot.pxRatio, plot.bbox.height);
      }
    },
    dragsY: false,
    onSelect(range) {
      const [from, taken] = cellsBetween(range, first, length);
      const [[top, left], [rows, columns]] = [inOrder(from, firstLine), inOrder(taken, lineCount)];
      onZoom({ top, left, rows, columns });
    },
  });
  if (lineCount > 1) chart.node.append(keyOf(besideAxis, firstLine, colors));

  return {
    chart,
    note: step > 1 ? `Each pixel spans the least and greatest of ${step} values.` : "",
    /** Of the points in the pixel under the pointer and its neighbours, the nearest in height. */
    cellAt(event) {
      const point = chart.pointAt(event);
      if (!point) return null;
      const near = step > 1 ? [0, -step, step] : [0];
      const found = near.flatMap((offset) => {
        const [at] = cellsBetween([point[0] + offset, point[0] + offset], first, length);
        return colors.map((_, line) => blockAt(at, line));
      });
      const distance = (place) => Math.abs(numberAt(place) / unit - point[1]);
      const points = found.flatMap(extremes).sort((a, b) => distance(a) - distance(b));
      const places = [...found.map((block) => blocks.odd[block]), ...points];
      return blocks.cellOf(places.find((place) => place >= 0));
    },
    highlight(row, column) {
      chart.mark(inOrder(row, column)[0], Number(plane.valueAt(row, column)) / unit);
    },
  };
}
