// Tensors in memory: `{dtype, shape, values, range}`, with 64-bit integers held as BigInt.
// A complex element is two values: real, then imaginary.

const ARRAY_TYPES = {
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float16: Float16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
};
const PARTS = { complex64: "float32", complex128: "float64" };

export const DTYPES = [...Object.keys(ARRAY_TYPES), ...Object.keys(PARTS)];
// As base64, anything larger would not fit in one JavaScript string.
export const LARGEST_BYTES = 360 * 2 ** 20;

export const isFloat = (dtype) => dtype.includes("float");
export const sizeOf = (shape) => shape.reduce((size, length) => size * length, 1);
export const stridesOf = (shape) => shape.map((_, axis) => sizeOf(shape.slice(axis + 1)));
export const listText = (items) => `[${items.join(", ")}]`;

/** A complex tensor as floats, with a last axis of real and imaginary. Others are as they are. */
export const asPairs = (tensor) =>
  tensor.dtype in PARTS
    ? { ...tensor, dtype: PARTS[tensor.dtype], shape: [...tensor.shape, 2] }
    : tensor;

/** A bfloat16 is the upper half of a float32. */
function widenBfloat16(halves) {
  const words = new Uint32Array(halves);
  for (let index = 0; index < words.length; index++) words[index] <<= 16;
  return new Float32Array(words.buffer);
}

/** The least and greatest finite values (null if there are none), and counts of the others. */
function rangeOf(values) {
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

/** `bytes` are little-endian and row-major, and fill their buffer. */
export function tensorFromBytes(dtype, shape, bytes) {
  const stored = new ARRAY_TYPES[PARTS[dtype] ?? dtype](bytes.buffer);
  const values = dtype === "bfloat16" ? widenBfloat16(stored) : stored;
  return { dtype, shape, values, range: rangeOf(values) };
}

/** Text that reads back as the very same element. */
export function exactText(dtype, value) {
  if (dtype === "bool") return String(Boolean(value));
  if (Object.is(value, -0)) return "-0";
  // Whole numbers of readable length keep all their digits, rather than end in made-up zeros.
  if (dtype === "float32" && !(Number.isInteger(value) && Math.abs(value) < 1e10)) {
    for (let digits = 1; digits <= 9; digits++) {
      const shorter = Number(value.toPrecision(digits));
      // Digits that land midway between two float32s read differently from parser to parser.
      const around = [1 - Number.EPSILON, 1 + Number.EPSILON].map((nudge) => shorter * nudge);
      if (around.every((near) => Math.fround(near) === value)) return numberText(shorter);
    }
  }
  return isFloat(dtype) ? numberText(value) : String(value);
}

const numberText = (value) => (Math.abs(value) >= 1e16 ? value.toExponential() : String(value));

/** The exact text if it fits in `room` characters, or a float rounded and marked as such. */
export function fittedText(dtype, value, room) {
  const exact = exactText(dtype, value);
  if (exact.length <= room || !isFloat(dtype) || !Number.isFinite(value)) return exact;
  const magnitude = Math.abs(value);
  const plain = magnitude >= 1e-3 && magnitude < 1e3;
  const rounded = `≈${plain ? value.toPrecision(room < 9 ? 3 : 4) : value.toExponential(1)}`;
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
