// The pictures that suit a plane, by name. The first is the one to start with.

import { lineColors } from "./colors.js";
import { heatMap, image } from "./heat-map.js";
import { lineChart } from "./line-chart.js";
import { isFloat } from "./tensor.js";

// More lines than this start as a heat map.
const FEW_LINES = 4;
const WHITES = { uint8: 255, uint16: 65535 };

/** The axis of 3 or 4 colours behind the drawn ones, or of 3 before them; or else null. */
function colorAxis({ tensor: { shape }, rowAxis, columnAxis }) {
  const last = shape.length - 1;
  if (rowAxis === last - 2 && columnAxis === last - 1 && [3, 4].includes(shape[last])) return last;
  return rowAxis === last - 1 && columnAxis === last && shape[last - 2] === 3 ? last - 2 : null;
}

/** The value of white, if the values lie where an image's do. */
function whiteOf(dtype, { min, max }) {
  if (dtype in WHITES) return WHITES[dtype];
  if (min < 0 || max > 255 || dtype === "bool") return null;
  return isFloat(dtype) && max <= 1 ? 1 : 255;
}

/** Each takes a chart's frame. */
export function picturesOf(plane, range, scale) {
  const lineCount = Math.min(plane.rows, plane.columns);
  if (lineCount === 1) return { lines: lineChart };
  const axis = colorAxis(plane);
  const white = whiteOf(plane.tensor.dtype, range);
  const drawImage = (frame) => {
    const channels = Array.from({ length: plane.tensor.shape[axis] }, (_, at) =>
      plane.at(axis, at),
    );
    const ends = [range.min, range.max].map((end) => Number(Number(end).toPrecision(4)));
    return image(frame, channels, white ? [0, white] : ends);
  };
  const choices = [
    axis !== null && white && ["image", drawImage],
    lineCount <= FEW_LINES && ["lines", lineChart],
    ["heat map", (frame) => heatMap(frame, scale, false)],
    ["heat map of peaks", (frame) => heatMap(frame, scale, true)],
    lineCount <= lineColors().length && ["lines", lineChart],
    axis !== null && ["image", drawImage],
  ];
  return Object.fromEntries(choices.filter(Boolean));
}
