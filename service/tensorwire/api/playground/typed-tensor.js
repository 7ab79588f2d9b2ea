// Turns the texts of a tensor's field into its elements.

import { echo, inspect } from "./api.js";
import { toOperand } from "./client.js";
import { Problem, asProblem } from "./problem.js";
import { isFloat } from "./tensor.js";
import { elementText, explainWord } from "./value-words.js";
import { isTable, listOf, parseValues, textOf } from "./values.js";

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

/** A single row is a vector too. */
async function readTable(source, pointer, signal) {
  const asked = inspect("x", new Blob([source]), { data: true, signal });
  const { tensors, notes } = await asked.catch((error) => {
    throw Object.assign(asProblem(error), { pointer: error.status === 422 ? pointer : null });
  });
  const checked = (cell) => {
    if (Array.isArray(cell)) return cell.map(checked);
    if (elementText(cell)) return elementText(cell);
    throw new Problem(`${explainWord(cell)}.`, { pointer });
  };
  const rows = checked(tensors.x.data);
  const nested = rows.length === 1 ? rows.flat() : rows;
  const summary = source.trim().includes("\n") ? `Read as ${notes[0]}.` : "";
  return { nested, text: textOf(nested), summary };
}

/** Text is written as JSON. Numbers in quotes are text only if the dtype says so. Else null. */
function readText(values, dtype, pointer) {
  let parsed = null;
  try {
    parsed = JSON.parse(values);
  } catch {
    // It may well be numbers that are written in another way.
  }
  const items = [parsed].flat(Infinity);
  const areStrings = items.every((item) => typeof item === "string");
  if (dtype === "string" && !areStrings) {
    throw new Problem('Write text in double quotes, as in "a" or ["a", "b"].', { pointer });
  }
  const isText = dtype === "string" || (!dtype && areStrings && !items.every(elementText));
  return isText ? { parsed, text: JSON.stringify(parsed) } : null;
}

/** The input for a call, with a `summary` and a warning `note`. An empty `dtype` is left out. */
export async function readTyped({ values, dtype, shape }, label, pointer, signal) {
  const text = readText(values, dtype, pointer);
  if (text) {
    const lengths = shape.trim() && listOf(shape, `${pointer}/shape`);
    const fields = {
      dtype: "string",
      shape: lengths ? JSON.parse(lengths) : null,
      data: text.parsed,
    };
    const tensor = toOperand(fields, pointer);
    return { kind: "typed", dtype: "string", shape: lengths, data: text.text, tensor };
  }
  const read = await (isTable(values) ? readTable : parseValues)(values, pointer, signal);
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
  return { ...typed, tensor, summary: read.summary, note: roundingNote(read.nested, tensor) };
}
