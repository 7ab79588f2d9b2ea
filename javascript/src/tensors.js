// Reads whatever serves as an input into one form.

/** @import { NumberDType as DType, TypedArray } from "../index.js" */
/** @import { Element, Refuse } from "./elements.js" */
/** @typedef {{dtype: DType, shape: number[], data: TypedArray, untyped?: boolean}} Numbers */
/** @typedef {{dtype: "string", shape: number[], data: string[], untyped?: false}} Texts */
/** @typedef {Numbers | Texts} Operand */

import { DTYPES, dtypeOfArray, isComplex, isTypedArray, kindOf, sizeOf } from "./dtypes.js";
import { literalDtype, toArray } from "./elements.js";
import { refusal } from "./errors.js";
import { isHalf, widen } from "./halves.js";
import { toTexts } from "./text.js";

const HIGHEST_RANK = 32;
const TENSOR_FIELDS = ["dtype", "shape", "data", "untyped"];
const LITERAL_DTYPES = ["bool", "int64", "uint64", "float64", "complex128"];
const ELEMENT_TYPES = ["number", "bigint", "boolean"];
/** As the service's JSON spells them. @type {Set<unknown>} */
const NON_FINITE = new Set(["NaN", "Infinity", "-Infinity"]);

/** @type {(pointer: string, problem: string) => Error} */
const invalid = (pointer, problem) => refusal("INVALID_TENSOR", pointer, problem);

/** @type {(value: unknown) => value is ArrayLike<unknown>} */
const isList = (value) => Array.isArray(value) || isTypedArray(value);

/** @type {(position: number, shape: number[]) => string} */
function indexText(position, shape) {
  const index = shape.map((n, axis) => Math.floor(position / sizeOf(shape.slice(axis + 1))) % n);
  return shape.length ? `[${index.join(", ")}]` : "";
}

/** @type {(pointer: string, shape: number[]) => Refuse} */
const refuserFor = (pointer, shape) => (position, problem) =>
  invalid(pointer, `${indexText(position, shape)} ${problem}`);

/**
 * The shape of nested lists, and the innermost ones in order.
 * @type {(value: unknown, pointer: string) => {shape: number[], rows: ArrayLike<unknown>[]}}
 */
function rowsOf(value, pointer) {
  /** @type {number[]} */
  const shape = [];
  /** @type {ArrayLike<unknown>[]} */
  let rows = [[value]];
  while (isList(rows[0]?.[0])) {
    if (shape.length > HIGHEST_RANK) throw invalid(pointer, ` has over ${HIGHEST_RANK} axes`);
    const { length } = rows[0][0];
    const inner = rows.flatMap((row) => Array.from(row));
    const odd = inner.findIndex((row) => !isList(row) || row.length !== length);
    if (odd >= 0) {
      throw refuserFor(pointer, shape)(odd, `should be a list of ${length}, as the first row is`);
    }
    shape.push(length);
    rows = /** @type {ArrayLike<unknown>[]} */ (inner);
  }
  return { shape, rows };
}

/** @type {(rows: ArrayLike<unknown>[], refuse: Refuse) => Element[]} */
function elementsIn(rows, refuse) {
  /** @type {any[]} */
  const elements = [];
  for (const row of rows) {
    for (let index = 0; index < row.length; index++) {
      const value = NON_FINITE.has(row[index]) ? Number(row[index]) : row[index];
      if (!ELEMENT_TYPES.includes(typeof value)) {
        throw refuse(elements.length, `is of type ${kindOf(value)}, not a number`);
      }
      elements.push(value);
    }
  }
  return elements;
}

/** @type {(rows: ArrayLike<unknown>[]) => boolean} */
const areStrings = (rows) =>
  typeof rows[0]?.[0] === "string" &&
  rows.every((row) => Array.from(row).every((each) => typeof each === "string"));

/** @type {(rows: TypedArray[]) => any} */
function joined(rows) {
  if (rows.length === 1) return rows[0];
  const { length } = rows[0];
  const data = new DTYPES[dtypeOfArray(rows[0])].array(rows.length * length);
  rows.forEach((row, index) => data.set(row, index * length));
  return data;
}

/** @type {(rows: TypedArray[], dtype: DType, pointer: string, refuse: Refuse) => TypedArray} */
function typedData(rows, dtype, pointer, refuse) {
  const [data, given] = [joined(rows), dtypeOfArray(rows[0])];
  if (isHalf(dtype) && given === "uint16") return widen(dtype, data);
  if (isHalf(dtype) && given.startsWith("float")) return toArray(dtype, data, refuse);
  const { array } = DTYPES[dtype];
  if (given === dtypeOfArray(new array())) return data;
  // It could be meant as values or as bytes.
  throw invalid(
    pointer,
    ` is ${dtype}, so its data must be a ${array.name}, not a ${kindOf(data)}`,
  );
}

/** @type {(dtype: unknown, pointer: string) => void} */
function checkDtype(dtype, pointer) {
  /** @type {unknown[]} */
  const known = [...Object.keys(DTYPES), "string"];
  if (known.includes(dtype)) return;
  const problem = ` has the dtype ${String(dtype)}; use one of ${known.join(", ")}`;
  throw refusal("UNSUPPORTED_DTYPE", pointer, problem);
}

/**
 * The shape that was given, once it is seen to agree with the data, or else the data's own.
 * @type {(given: any, nesting: number[], dtype: DType, pointer: string) => number[]}
 */
function shapeOf(given, nesting, dtype, pointer) {
  const parts = isComplex(dtype) ? [2] : [];
  const own = nesting.slice(0, nesting.length - parts.length);
  if (parts.length && nesting.length === 1) own.push(Math.floor(nesting[0] / 2));
  const shape = given ?? own;
  if (!Array.isArray(shape) || !shape.every((n) => Number.isSafeInteger(n) && n >= 0)) {
    throw invalid(`${pointer}/shape`, " must be an array of whole numbers, none negative");
  }
  const wanted = [...shape, ...parts];
  const flat = nesting.length <= 1 && sizeOf(nesting) === sizeOf(wanted);
  if (flat || String(nesting) === String(wanted)) return [...shape];
  const need = `${sizeOf(wanted)} numbers${parts.length ? ", two to an element" : ""}`;
  const problem = `needs ${need}, but its data has the shape [${nesting.join(", ")}]`;
  throw invalid(pointer, ` of shape [${shape.join(", ")}] ${problem}`);
}

/** @type {(value: any, pointer: string) => Record<string, any>} */
function fieldsOf(value, pointer) {
  if (isList(value) || [...ELEMENT_TYPES, "string"].includes(typeof value)) return { data: value };
  if (kindOf(value) !== "Object" || !("data" in value)) {
    const wanted = "give a typed array, a list, a number, a string or {dtype, shape, data}";
    throw invalid(pointer, ` is of type ${kindOf(value)}, with no data; ${wanted}`);
  }
  const unknown = Object.keys(value).find((name) => !TENSOR_FIELDS.includes(name));
  if (unknown) throw invalid(pointer, ` has the field "${unknown}"; use dtype, shape and data`);
  if (value.dtype != null) checkDtype(value.dtype, pointer);
  return value;
}

/**
 * Typed arrays keep their dtype, and strings are text. Numbers have none, and take the other
 * operand's.
 * @type {(value: unknown, pointer: string) => Operand}
 */
export function toOperand(value, pointer) {
  const fields = fieldsOf(value, pointer);
  const { shape: nesting, rows } = rowsOf(fields.data, pointer);
  const refuse = refuserFor(pointer, nesting);
  let { dtype, untyped = false } = fields;
  let data;
  if (dtype ? dtype === "string" : !untyped && areStrings(rows)) {
    dtype = "string";
    data = toTexts(
      rows.flatMap((row) => Array.from(row)),
      refuse,
    );
  } else if (rows.every(isTypedArray) && new Set(rows.map(kindOf)).size === 1) {
    dtype ??= dtypeOfArray(rows[0]);
    data = typedData(rows, dtype, pointer, refuse);
  } else {
    const elements = elementsIn(rows, refuse);
    untyped ||= !dtype;
    dtype ??= literalDtype(elements);
    data = toArray(dtype, elements, refuse);
  }
  if (untyped && !LITERAL_DTYPES.includes(dtype)) {
    throw invalid(pointer, ` is ${dtype}, but only ${LITERAL_DTYPES.join(", ")} may be untyped`);
  }
  return { dtype, shape: shapeOf(fields.shape, nesting, dtype, pointer), data, untyped };
}
