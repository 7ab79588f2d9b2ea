// float16 and bfloat16. Node 20 has an array for neither, so they are held as float32, exactly.

/** @typedef {"float16" | "bfloat16"} Half */

const FORMATS = {
  float16: { fractionBits: 10, bias: 15, infinity: 0x7c00 },
  bfloat16: { fractionBits: 7, bias: 127, infinity: 0x7f80 },
};
const SIGN = 0x8000;
/** @type {Partial<Record<Half, Float32Array>>} */
const tables = {};

/** @type {(dtype: string) => dtype is Half} */
export const isHalf = (dtype) => Object.hasOwn(FORMATS, dtype);

/** @type {(dtype: Half, bits: number) => number} */
function valueOf(dtype, bits) {
  if (bits & SIGN) return -valueOf(dtype, bits - SIGN);
  const { fractionBits, bias, infinity } = FORMATS[dtype];
  if (bits >= infinity) return bits === infinity ? Infinity : NaN;
  // Subnormal numbers have the spacing of the smallest normal ones.
  const exponent = Math.max(bits >> fractionBits, 1);
  const steps = bits - ((exponent - 1) << fractionBits);
  return steps * 2 ** (exponent - bias - fractionBits);
}

/** @type {(dtype: Half) => Float32Array} */
const tableOf = (dtype) =>
  (tables[dtype] ??= Float32Array.from({ length: 1 << 16 }, (_, bits) => valueOf(dtype, bits)));

/** From 2 ** 52 on, a float64 has no room for a fraction. @param {number} size */
const roundToEven = (size) => size + 2 ** 52 - 2 ** 52;

/** @type {(dtype: Half, value: number) => number} */
function nearestBits(dtype, value) {
  const { fractionBits, bias, infinity } = FORMATS[dtype];
  if (Number.isNaN(value)) return infinity | (1 << (fractionBits - 1));
  const size = Math.abs(value);
  const exponent = Math.min(Math.max(Math.floor(Math.log2(size)), 1 - bias), bias);
  const steps = roundToEven(size * 2 ** (fractionBits - exponent));
  const bits = Math.min(((exponent + bias - 1) << fractionBits) + steps, infinity);
  return value < 0 || Object.is(value, -0) ? SIGN | bits : bits;
}

/** @type {(dtype: Half, value: number) => number} */
export const roundToHalf = (dtype, value) => tableOf(dtype)[nearestBits(dtype, value)];

/** @type {(dtype: Half, bits: Uint16Array) => Float32Array} */
export function widen(dtype, bits) {
  const [table, values] = [tableOf(dtype), new Float32Array(bits.length)];
  for (let index = 0; index < bits.length; index++) values[index] = table[bits[index]];
  return values;
}

/** @type {(dtype: Half, values: ArrayLike<number>) => Uint16Array} */
export function narrow(dtype, values) {
  const bits = new Uint16Array(values.length);
  for (let index = 0; index < bits.length; index++) bits[index] = nearestBits(dtype, values[index]);
  return bits;
}
