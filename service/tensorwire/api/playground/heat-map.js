// Draws a plane as a heat map, or its colour channels as an image.

import { Blocks } from "./blocks.js";
import { Chart, cellsBetween, positionAxis, roomIn } from "./chart.js";
import { cssColor, markOf } from "./colors.js";
import { uPlot } from "./vendor/uplot.js";

const [USUAL_HEIGHT, GREATEST_HEIGHT, SHORTEST_SIDE] = [400, 512, 96];
// A lone NaN must catch the eye however small its cell is.
const SMALLEST_MARK = 6;

/** Blocks of whole cells, each drawn in whole pixels, so that no stripes appear or vanish. */
function fit(length, zoom) {
  const block = Math.ceil(1 / zoom);
  return { block, pixels: Math.ceil(length / block) * Math.max(1, Math.floor(zoom)) };
}

/** Cells are square, unless a heat map would be a sliver. */
function layOut({ area: { rows, columns }, box }, keepsShape) {
  const height = Math.max(USUAL_HEIGHT, Math.min(rows, GREATEST_HEIGHT));
  const zoom = Math.min(height / rows, roomIn(box) / columns);
  const shortest = keepsShape ? 0 : SHORTEST_SIDE;
  return [rows, columns].map((length) => fit(length, Math.max(zoom, shortest / length)));
}

/** `colorOf` gives a block's `[red, green, blue, alpha]`. */
function picture(frame, [down, across], blocks, { label, note, colorOf }) {
  const { plane, area, box, onZoom } = frame;
  const dots = new ImageData(blocks.across, blocks.down);
  for (let block = 0; block < blocks.mean.length; block++) dots.data.set(colorOf(block), 4 * block);
  const bitmap = new OffscreenCanvas(dots.width, dots.height);
  bitmap.getContext("2d").putImageData(dots, 0, 0);
  const odd = blocks.odd.filter((place) => place >= 0);
  const [height, width] = [down.pixels / blocks.down, across.pixels / blocks.across];
  const span = (first, count, block) => [first - 0.5, first - 0.5 + count * block];
  const xs = span(area.left, blocks.across, across.block);
  const ys = span(area.top, blocks.down, down.block);

  const chart = new Chart(box, {
    label,
    width: across.pixels,
    height: down.pixels,
    x: { range: xs, axis: positionAxis(plane.columnAxis) },
    y: { range: ys, dir: -1, axis: positionAxis(plane.rowAxis) },
    series: [{ paths: () => null, points: { show: false } }],
    data: [xs, ys],
    paint(plot) {
      const { ctx, bbox } = plot;
      ctx.imageSmoothingEnabled = false;
      ctx.drawImage(bitmap, bbox.left, bbox.top, bbox.width, bbox.height);
      // Many marks would cover the values between them, and are plain to see as they are.
      const side = odd.length * SMALLEST_MARK ** 2 < dots.width * dots.height ? SMALLEST_MARK : 0;
      const pixels = side * uPlot.pxRatio;
      for (const place of side ? odd : []) {
        const [row, column] = blocks.cellOf(place);
        const [x, y] = [plot.valToPos(column, "x", true), plot.valToPos(row, "y", true)];
        ctx.fillStyle = cssColor(markOf(blocks.valueIn(place)).color);
        ctx.fillRect(x - pixels / 2, y - pixels / 2, pixels, pixels);
      }
    },
    dragsY: true,
    onSelect(xRange, yRange) {
      const [left, columns] = cellsBetween(xRange, area.left, area.columns);
      const [top, rows] = cellsBetween(yRange, area.top, area.rows);
      onZoom({ top, left, rows, columns });
    },
  });
  return {
    chart,
    note,
    /** A mark under the pointer, or else what stands out in the block there. */
    cellAt(event) {
      const point = chart.pointAt(event);
      if (!point) return null;
      const [column] = cellsBetween([point[0], point[0]], area.left, area.columns);
      const [row] = cellsBetween([point[1], point[1]], area.top, area.rows);
      const reach = (block, pixels) => Math.floor((block * SMALLEST_MARK) / 2 / pixels);
      const isUnder = (place) =>
        Math.abs(blocks.cellOf(place)[0] - row) <= reach(down.block, height) &&
        Math.abs(blocks.cellOf(place)[1] - column) <= reach(across.block, width);
      return blocks.cellOf(odd.find(isUnder) ?? blocks.standout(blocks.blockAt(row, column)));
    },
    highlight: (row, column) => chart.mark(column, row, width, height),
  };
}

const blockText = ([down, across]) =>
  down.block * across.block > 1 ? `${down.block} × ${across.block} values` : "";

/** With `peaks`, a block shows its value farthest from zero, which a mean would hide. */
export async function heatMap(frame, scale, peaks) {
  const { plane, area, signal } = frame;
  const sides = layOut(frame, false);
  const blocks = await new Blocks(plane, area, sides[0].block, sides[1].block).fill(signal);
  const merged = blockText(sides);
  // Colours of 64-bit integers are worked out in BigInts.
  const like =
    typeof plane.valueAt(0, 0) === "bigint" ? (mean) => BigInt(Math.round(mean)) : Number;
  const valueOf = (block) =>
    peaks || !merged || blocks.odd[block] >= 0
      ? blocks.valueIn(blocks.standout(block))
      : like(blocks.mean[block]);
  return picture(frame, sides, blocks, {
    label: `Heat map of ${area.rows} by ${area.columns} values`,
    note: merged && `Each dot is the ${peaks ? "farthest from 0" : "mean"} of ${merged}.`,
    colorOf: (block) => [...scale.colorOf(valueOf(block)), 255],
  });
}

/** `channels` are the planes of red, green, blue and perhaps alpha. */
export async function image(frame, channels, [black, white]) {
  const { area, signal } = frame;
  const sides = layOut(frame, true);
  const [height, width] = sides.map(({ block }) => block);
  const all = [];
  for (const plane of channels) all.push(await new Blocks(plane, area, height, width).fill(signal));
  const oddIn = (block) => all.find(({ odd }) => odd[block] >= 0);
  const mode = channels.length > 3 ? "RGBA" : "RGB";
  const level = (mean) => (255 * (mean - black)) / (white - black);
  const merged = blockText(sides) && ` Each dot is the mean of ${height} × ${width} pixels.`;
  return picture(frame, sides, all[0], {
    label: `Image of ${area.rows} by ${area.columns} pixels`,
    note: `${mode}, with black at ${black} and white at ${white}.${merged}`,
    colorOf(block) {
      const odd = oddIn(block);
      if (odd) return [...markOf(odd.valueIn(odd.odd[block])).color, 255];
      return [...all.map(({ mean }) => level(mean[block])), 255].slice(0, 4);
    },
  });
}
