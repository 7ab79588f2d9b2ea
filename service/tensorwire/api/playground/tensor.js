// Facts and text about tensors, which are the client's: `{dtype, shape, data}`.

import { DTYPE_FACTS, sizeOf } from "./client.js";

const PARTS = { complex64: "float32", complex128: "float64" };
// From here on, floats are written with an exponent.
const EXPONENT_FROM = 1e16;

export const DTYPES = [...Object.keys(DTYPE_FACTS), "string"];
// A page holds a file several times over while it reads and sends it.
export const LARGEST_BYTES = 2 ** 30;

export const isFloat = (dtype) => dtype.includes("float");
export const stridesOf = (shape) => shape.map((_, axis) => sizeOf(shape.slice(axis + 1)));
export const listText = (items) => `[${items.join(", ")}]`;
/** In a plan, whatever depends on data is null: a length, or both the dtype and the shape. */
export const factsText = ({ dtype, shape }) =>
  shape ? `${dtype} ${listText(shape.map((n) => n ?? "?"))}` : "?";

/** A complex tensor as floats, with a last axis of real and imaginary. Others are as they are. */
export const asPairs = (tensor) =>
  tensor.dtype in PARTS
    ? { ...tensor, dtype: PARTS[tensor.dtype], shape: [...tensor.shape, 2] }
    : tensor;

/** The least and greatest finite values (null if there are none), and counts of the others. */
export function rangeOf(values) {
  const counts = { nan: 0, positiveInfinity: 0, negativeInfinity: 0 };
  let [min, max] = [null, null];
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (value !== value) counts.nan++;
    else if (value === Infinity) counts.positiveInfinity++;
    else if (value === -Infinity) counts.negativeInfinity++;
    else if (min === null) min = max = value;
    else if (value < min) min = value;
    else if (value > max) max = value;
  }
  return { min, max, counts };
}

/** Text that reads back as the very same element. */
export function exactText(dtype, value) {
  if (dtype === "string") return JSON.stringify(value);
  if (dtype === "bool") return String(Boolean(value));
  if (Object.is(value, -0)) return "-0";
  // A whole number that is written in full has its own digits, and no made-up zeros.
  if (Number.isInteger(value) && Math.abs(value) < EXPONENT_FROM) return String(BigInt(value));
  if (dtype === "float32") {
    for (let digits = 1; digits <= 9; digits++) {
      const shorter = Number(value.toPrecision(digits));
      // Digits that land midway between two float32s read differently from parser to parser.
      const around = [1 - Number.EPSILON, 1 + Number.EPSILON].map((nudge) => shorter * nudge);
      if (around.every((near) => Math.fround(near) === value)) return numberText(shorter);
    }
  }
  return isFloat(dtype) ? numberText(value) : String(value);
}

const numberText = (value) =>
  Math.abs(value) >= EXPONENT_FROM ? value.toExponential() : String(value);

/** Each element's exact text, with a point in whole floats, so that they read back as floats. */
export const literalTexts = ({ dtype, data }) =>
  Array.from(data, (value) => {
    const text = exactText(dtype, value);
    return isFloat(dtype) && /^-?\d+$/.test(text) ? `${text}.0` : text;
  });

/** The exact text if it fits in `room` characters, or a float rounded and marked as such. */
export function fittedText(dtype, value, room) {
  const exact = exactText(dtype, value);
  if (exact.length <= room || !isFloat(dtype) || !Number.isFinite(value)) return exact;
  const magnitude = Math.abs(value);
  const plain = magnitude >= 1e-3 && magnitude < 1e3;
  const digits = room < 9 ? 3 : 4;
  const rounded = `≈${plain ? value.toPrecision(digits) : value.toExponential(room < 12 ? 1 : 3)}`;
  return rounded.length < exact.length ? rounded : exact;
}

/** Row-major texts as nested lists, a row to a line. `margin` is the first bracket's column. */
export function nestedText(texts, shape, margin = 0) {
  if (shape.length === 0) return texts[0];
  if (shape.length === 1) return listText(texts);
  const step = sizeOf(shape.slice(1));
  const parts = Array.from({ length: shape[0] }, (_, index) =>
    nestedText(texts.slice(index * step, (index + 1) * step), shape.slice(1), margin + 1),
  );
  return `[${parts.join(",\n" + " ".repeat(margin + 1))}]`;
}
