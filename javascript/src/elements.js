// Puts plain numbers into typed arrays, which left to themselves would wrap or cut what does not fit.

/** @import { NumberDType as DType } from "../index.js" */
/** @typedef {number | bigint | boolean} Element */
/** @typedef {(position: number, problem: string) => Error} Refuse */

import { DTYPES } from "./dtypes.js";
import { isHalf, roundToHalf } from "./halves.js";

/** A number past 2 ** 53 may be an integer that JavaScript has already rounded. */
const isExactInteger = (/** @type {Element} */ value) =>
  typeof value === "bigint" || Number.isSafeInteger(value);

/**
 * What holds numbers that have no dtype, until an op gives them one.
 * @type {(elements: Element[]) => DType}
 */
export function literalDtype(elements) {
  if (elements.length && elements.every((value) => typeof value === "boolean")) return "bool";
  if (!elements.every((value) => isExactInteger(value) && !Object.is(value, -0))) return "float64";
  /** @type {(low: number, high: number) => boolean} */
  const within = (low, high) =>
    elements.every(
      (value) => /** @type {number} */ (value) >= low && /** @type {number} */ (value) < high,
    );
  if (within(-(2 ** 63), 2 ** 63)) return "int64";
  return within(0, 2 ** 64) ? "uint64" : "float64";
}

/**
 * The elements in the dtype's array. Floats are rounded to the nearest; nothing else may change.
 * @type {(dtype: DType, elements: ArrayLike<Element>, refuse: Refuse) => any}
 */
export function toArray(dtype, elements, refuse) {
  const data = new DTYPES[dtype].array(elements.length);
  const integers = dtype.includes("int");
  const convert = integers && DTYPES[dtype].bytes === 8 ? BigInt : Number;
  const half = isHalf(dtype) ? dtype : null;
  for (let position = 0; position < data.length; position++) {
    const given = elements[position];
    if (typeof given === "boolean" && dtype !== "bool") {
      throw refuse(position, `is ${given}, a boolean among numbers`);
    }
    if (integers && !isExactInteger(given)) {
      const advice = Number.isInteger(given) ? "; write it as a BigInt" : "";
      throw refuse(position, `is ${given}, not an exact ${dtype}${advice}`);
    }
    const value = convert(given);
    data[position] = half ? roundToHalf(half, Number(value)) : value;
    const finite = typeof given === "bigint" || Number.isFinite(given);
    let fits = !finite || Number.isFinite(data[position]);
    if (integers) fits = data[position] === value;
    if (dtype === "bool") fits = value === 0 || value === 1;
    if (!fits) throw refuse(position, `is ${given}, outside the range of ${dtype}`);
  }
  return data;
}
