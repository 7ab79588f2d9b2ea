// What line charts, heat maps and images share: uPlot's axes, zooming, and a mark on one cell.
//
// Each is made from a `frame`: `{plane, area, box, signal, onZoom}`. `area` is the part of the plane
// to draw, `box` is where the chart will stand, and `onZoom` is given a smaller area.

import { element } from "./dom.js";
import { uPlot } from "./vendor/uplot.js";

const [LEFT, BOTTOM, TOP, RIGHT] = [64, 42, 10, 18];
const WHOLE_STEPS = Array.from(
  { length: 30 },
  (_, n) => [1, 2, 5][n % 3] * 10 ** Math.floor(n / 3),
);
const GRID = "#8883";
const SHORTEST_DRAG = 6;

/** The width in pixels that is left for the values. */
export const roomIn = (box) => Math.max(100, box.clientWidth - LEFT - RIGHT);

export const positionAxis = (axis) => ({
  label: `axis ${axis}`,
  incrs: WHOLE_STEPS,
  values: (_, ticks) => ticks.map(String),
  grid: { show: false },
});

/** The cells between two positions on an axis, as `[first, count]`. */
export function cellsBetween(positions, first, count) {
  const inside = (at) => Math.max(first, Math.min(Math.round(at), first + count - 1));
  const [from, to] = positions.map(inside).sort((a, b) => a - b);
  return [from, to - from + 1];
}

export class Chart {
  /**
   * `x` and `y` are `{range, dir, axis}`. `paint` draws on the canvas, and `onSelect` is given the
   * ranges that were dragged over. `width` and `height` leave out the axes.
   */
  constructor(box, { label, width, height, x, y, series, data, paint, dragsY, onSelect }) {
    const { color, fontFamily } = getComputedStyle(box);
    const font = `11px ${fontFamily}`;
    const [grid, ticks] = [
      { stroke: GRID, width: 1 },
      { stroke: color, width: 1, size: 4 },
    ];
    const usual = { stroke: color, font, labelFont: font, labelSize: 16, gap: 3, grid, ticks };
    const sized = (axis, room) => ({ ...usual, size: room - (axis.label ? 16 : 0), ...axis });
    const options = {
      width: width + LEFT + RIGHT,
      height: height + TOP + BOTTOM,
      padding: [TOP, RIGHT, 0, 0],
      legend: { show: false },
      cursor: {
        x: false,
        y: false,
        points: { show: false },
        drag: { x: true, y: dragsY, dist: SHORTEST_DRAG, setScale: false },
      },
      scales: { x: { time: false, range: x.range }, y: { range: y.range, dir: y.dir ?? 1 } },
      axes: [sized({ space: 70, ...x.axis }, BOTTOM), sized(y.axis, LEFT)],
      series: [{}, ...series],
      hooks: { draw: [paint], setSelect: [() => this.#select(onSelect)] },
    };
    this.node = element("div", { className: "picture" });
    this.plot = new uPlot(options, data, this.node);
    Object.assign(this.plot.ctx.canvas, { role: "img", ariaLabel: label });
    this.cursor = element("div", { className: "cursor", hidden: true });
    this.plot.over.append(this.cursor);
  }

  #select(onSelect) {
    const { left, top, width, height } = this.plot.select;
    if (!width || !height) return;
    const xs = [left, left + width].map((at) => this.plot.posToVal(at, "x"));
    onSelect(
      xs,
      [top, top + height].map((at) => this.plot.posToVal(at, "y")),
    );
  }

  /** The `[x, y]` under the pointer, or null if it is outside the axes. */
  pointAt({ clientX, clientY }) {
    const { left, top, width, height } = this.plot.over.getBoundingClientRect();
    const [x, y] = [clientX - left, clientY - top];
    const isInside = x >= 0 && x < width && y >= 0 && y < height;
    return isInside ? [this.plot.posToVal(x, "x"), this.plot.posToVal(y, "y")] : null;
  }

  /** It is hidden if the point is outside the axes. */
  mark(x, y, width = 0, height = 0) {
    const [left, top] = [this.plot.valToPos(x, "x"), this.plot.valToPos(y, "y")];
    const { clientWidth, clientHeight } = this.plot.over;
    this.cursor.hidden = !(left >= 0 && left <= clientWidth && top >= 0 && top <= clientHeight);
    for (const [name, pixels] of Object.entries({ left, top, width, height })) {
      this.cursor.style[name] = `${pixels}px`;
    }
  }

  destroy() {
    this.plot.destroy();
  }
}
