// Turns the texts of a tensor's field into its elements.

import { echo } from "./api.js";
import { toOperand } from "./client.js";
import { Problem, asProblem } from "./problem.js";
import { isFloat } from "./tensor.js";
import { listOf, parseValues } from "./values.js";

const INTEGER = /^-?\d+$/;
const ECHOED = "/steps/0/x";

function valueOf(nested) {
  if (Array.isArray(nested)) return nested.map(valueOf);
  if (nested === "true" || nested === "false") return nested === "true";
  return INTEGER.test(nested) ? BigInt(nested) : Number(nested);
}

/** As in JSON, the way that they are written decides: 2 is an integer, and 2.0 is a float. */
function untypedTensor(nested, shape, pointer) {
  const fractional = [nested].flat(Infinity).some((text) => /\d[.e]/.test(text));
  const dtype = fractional ? "float64" : null;
  const lengths = shape && JSON.parse(shape);
  return toOperand({ dtype, shape: lengths, data: valueOf(nested), untyped: true }, pointer);
}

async function echoed(typed, label, pointer, signal) {
  try {
    return await echo(typed, signal);
  } catch (error) {
    const problem = asProblem(error);
    // The server knows the tensor as the x of a step.
    problem.message = problem.message
      .replace("Step 'x': ", "")
      .replace(/steps\[0\]\.x/g, () => label);
    problem.pointer &&= pointer + problem.pointer.slice(ECHOED.length);
    throw problem;
  }
}

/** People expect a decimal to be rounded, but not a whole number. */
function roundingNote(nested, { dtype, data }) {
  if (!isFloat(dtype)) return "";
  const texts = [nested].flat(Infinity).map((text) => text.replace(/\.0*$/, ""));
  const at = texts.findIndex((text, i) => INTEGER.test(text) && BigInt(text) !== BigInt(data[i]));
  return at < 0 ? "" : `${dtype} rounds ${texts[at]} to ${BigInt(data[at])}.`;
}

/** The input for a call, with a `note` for the user. An empty `dtype` or `shape` is left out. */
export async function readTyped({ values, dtype, shape }, label, pointer, signal) {
  const read = parseValues(values, pointer);
  if (dtype && read.dtype && dtype !== read.dtype) {
    const detail = `The values say ${read.dtype}, but the dtype is ${dtype}; change one of them.`;
    throw new Problem(detail, { pointer });
  }
  const lengths = shape.trim() || read.shape;
  const typed = {
    kind: "typed",
    dtype: dtype || read.dtype,
    shape: lengths && listOf(lengths, `${pointer}/shape`),
    data: read.text,
  };
  const tensor = typed.dtype
    ? await echoed(typed, label, pointer, signal)
    : untypedTensor(read.nested, typed.shape, pointer);
  return { ...typed, tensor, note: roundingNote(read.nested, tensor) };
}
