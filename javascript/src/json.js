// Writes steps and plans. JSON.stringify would refuse a BigInt, and write NaN as null and -0 as 0.

/** @import { Operand } from "./tensors.js" */

import { isTypedArray, kindOf } from "./dtypes.js";
import { pointerTo, refusal } from "./errors.js";
import { toOperand } from "./tensors.js";

/** @type {(value: number | bigint) => string} */
function numberText(value) {
  if (typeof value === "bigint") return String(value);
  if (!Number.isFinite(value)) return `"${value}"`;
  if (Object.is(value, -0)) return "-0.0";
  // Written in full, it would be read as an exact integer.
  return Math.abs(value) > Number.MAX_SAFE_INTEGER ? value.toExponential() : String(value);
}

/** @type {(operand: Operand) => string} */
export function operandText({ dtype, shape, data, untyped }) {
  if (dtype === "string") return JSON.stringify({ dtype, shape, data });
  const texts = Array.from(data, (value) => {
    if (dtype === "bool") return String(Boolean(value));
    const text = numberText(value);
    // With no dtype, only the way that it is written tells a float from an integer.
    return dtype === "float64" && /^-?\d+$/.test(text) ? `${text}.0` : text;
  });
  const typing = untyped && dtype !== "complex128" ? "" : `"dtype":"${dtype}",`;
  return `{${typing}"shape":[${shape}],"data":[${texts}]}`;
}

/** @type {(members: [string, string][]) => string} */
export const objectText = (members) =>
  `{${members.map(([name, text]) => `${JSON.stringify(name)}:${text}`)}}`;

/** @type {(value: any, pointer: string) => string} */
export function jsonText(value, pointer) {
  if (typeof value === "number" || typeof value === "bigint") return numberText(value);
  if (value == null || ["string", "boolean"].includes(typeof value)) {
    return JSON.stringify(value ?? null);
  }
  const areRows = Array.isArray(value) && isTypedArray(value[0]) && !pointer.endsWith("/tensors");
  if (areRows || isTypedArray(value) || value.data !== undefined) {
    return operandText(toOperand(value, pointer));
  }
  if (Array.isArray(value)) {
    return `[${Array.from(value, (item, index) => jsonText(item, pointer + pointerTo(index)))}]`;
  }
  if (kindOf(value) !== "Object") {
    throw refusal("INVALID_REQUEST", pointer, ` is of type ${kindOf(value)}, which JSON lacks`);
  }
  const given = Object.entries(value).filter(([, member]) => member !== undefined);
  return objectText(given.map(([name, each]) => [name, jsonText(each, pointer + pointerTo(name))]));
}
