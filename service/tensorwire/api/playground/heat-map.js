// Draws a plane as a picture.

import { cssColor, inkOn, markOf } from "./colors.js";
import { element } from "./dom.js";

const MOST_BLOCKS = 256;
const CANVAS_PIXELS = 768;
// In canvas pixels: a lone NaN must catch the eye however small its cell is.
const SMALLEST_MARK = 12;

function paint(canvas, values, down, across, scale) {
  const blocks = new ImageData(across, down);
  values.forEach((value, index) => {
    blocks.data.set(scale.colorOf(value), 4 * index);
    blocks.data[4 * index + 3] = 255;
  });
  const small = new OffscreenCanvas(across, down);
  small.getContext("2d").putImageData(blocks, 0, 0);
  const pen = canvas.getContext("2d");
  pen.imageSmoothingEnabled = false;
  pen.drawImage(small, 0, 0, canvas.width, canvas.height);

  const [cellWidth, cellHeight] = [canvas.width / across, canvas.height / down];
  const [width, height] = [cellWidth, cellHeight].map((side) => Math.max(side, SMALLEST_MARK));
  const inside = (at, margin, length) => Math.max(margin, Math.min(at, length - margin));
  const glyphSize = Math.min(cellWidth, cellHeight);
  Object.assign(pen, {
    font: `${glyphSize}px sans-serif`,
    textAlign: "center",
    textBaseline: "middle",
  });
  values.forEach((value, index) => {
    const mark = markOf(value);
    if (!mark) return;
    const x = inside(((index % across) + 0.5) * cellWidth, width / 2, canvas.width);
    const y = inside((Math.floor(index / across) + 0.5) * cellHeight, height / 2, canvas.height);
    pen.fillStyle = cssColor(mark.color);
    pen.fillRect(x - width / 2, y - height / 2, width, height);
    if (glyphSize < SMALLEST_MARK) return;
    pen.fillStyle = inkOn(mark.color);
    pen.fillText(mark.glyph, x, y);
  });
}

/** `{node, note, cellAt(event), highlight(row, column)}`, or null if it was aborted. */
export async function heatMap(plane, scale, signal) {
  const { rows, columns } = plane;
  const [down, across] = [rows, columns].map((length) => Math.min(length, MOST_BLOCKS));
  const cells = await plane.standouts(down, across, signal);
  if (!cells) return null;

  // Cells are square, unless the picture would be a sliver.
  const pixels = (length) =>
    Math.round(CANVAS_PIXELS * Math.max(length / Math.max(rows, columns), 1 / 8));
  const canvas = element("canvas", {
    width: Math.max(pixels(columns), across),
    height: Math.max(pixels(rows), down),
    role: "img",
    ariaLabel: `Heat map of ${rows} by ${columns} values`,
  });
  paint(
    canvas,
    cells.map((cell) => plane.valueAt(...cell)),
    down,
    across,
    scale,
  );
  const cursor = element("div", { className: "cursor", hidden: true });
  const node = element("div", { className: "picture" }, canvas, cursor);
  node.style.setProperty("--aspect", canvas.width / canvas.height);
  const block = `${Math.ceil(rows / down)} × ${Math.ceil(columns / across)}`;
  const blockNote = `A dot is the NaN, or else the value farthest from 0, among up to ${block}.`;
  return {
    node,
    note: cells.length < rows * columns ? blockNote : null,
    cellAt({ clientX, clientY }) {
      const { left, top, width, height } = canvas.getBoundingClientRect();
      const x = Math.floor(((clientX - left) / width) * across);
      const y = Math.floor(((clientY - top) / height) * down);
      return x >= 0 && x < across ? cells[y * across + x] : null;
    },
    highlight(row, column) {
      cursor.hidden = false;
      Object.assign(cursor.style, {
        left: `${(100 * (column + 0.5)) / columns}%`,
        top: `${(100 * (row + 0.5)) / rows}%`,
        width: `${100 / columns}%`,
        height: `${100 / rows}%`,
      });
    },
  };
}
