// Reads numbers as people type and paste them: lists and NumPy's printouts.
//
// They are not converted, since a float would round 64-bit integers. Each is given as JSON's text.

import { problemAt } from "./problem.js";
import { WORD, elementText, explainWord } from "./value-words.js";

const SPACE = /\s*/y;
// Such as array(, np.array(, tensor( or np.float32(.
const CALL = /(?:[a-z]+\.)?(?:(?:as)?array|Array|tensor|matrix|(b?float|u?int)\d+)\(/y;
const DTYPE = /(?:dtype\s*=\s*)?["']?(?:[a-z_]+\.)?(bool|(?:b?float|u?int|complex)\d+)["']?/y;
const SHAPE = /shape\s*=\s*\(([\d, ]*)\)/y;
const CLOSERS = { "[": "]", "(": ")" };
const DEEPEST = 40;

function readBrackets(source, fail) {
  const found = {};
  let at = 0;

  function match(pattern) {
    pattern.lastIndex = at;
    const matched = pattern.exec(source);
    if (matched) at = pattern.lastIndex;
    return matched;
  }

  function take(mark) {
    match(SPACE);
    const there = mark === "" ? at === source.length : source[at] === mark;
    if (there) at += mark.length;
    return there;
  }

  function items(closer, depth) {
    const list = [];
    const separators = new Set();
    while (!take(closer)) {
      if (at === source.length) fail(at, `the text ends too soon; add the missing “${closer}”`);
      // [1,5 2,5] may be two numbers or four.
      if (separators.size > 1 && !Array.isArray(list[0])) {
        fail(at, "separate numbers by commas or by spaces, not both, and write decimals as 1.5");
      }
      list.push(value(depth + 1));
      separators.add(take(","));
    }
    return list;
  }

  function callArguments(depth) {
    const data = value(depth + 1);
    while (take(",") && match(SPACE) && source[at] !== ")") {
      const [dtype, shape] = [match(DTYPE), match(SHAPE)];
      if (!dtype && !shape) fail(at, "only dtype and shape may follow the values; remove this");
      if (dtype) found.dtype = dtype[1];
      if (shape) found.shape = shape[1];
    }
    if (!take(")")) fail(at, "add the missing “)”");
    return data;
  }

  function value(depth) {
    if (depth > DEEPEST) fail(at, "this is nested too deeply");
    if (match(CALL)) return callArguments(depth);
    const [start, closer] = [at, CLOSERS[source[at]]];
    if (closer) return take(source[at]) && items(closer, depth);
    const word = match(WORD)?.[0] ?? source[at] ?? "";
    return elementText(word) ?? fail(start, explainWord(word));
  }

  const all = items("", 0);
  return { ...found, nested: all.length === 1 ? all[0] : all };
}

export const textOf = (nested) =>
  Array.isArray(nested) ? `[${nested.map(textOf).join(", ")}]` : nested;

/**
 * `{nested, text}`: the elements' texts in nested arrays, and all of it as JSON. A printout may
 * also give `dtype` and `shape`.
 */
export function parseValues(source, pointer) {
  const fail = (offset, fault) => {
    throw problemAt(source, offset, fault, pointer);
  };
  if (source.trim() === "") fail(0, "there are no values; type or paste some, or open a file");
  const read = readBrackets(source, fail);
  return { ...read, text: textOf(read.nested) };
}

/** Several values with no brackets are a table, which is the server's to read. */
export const isTable = (source) =>
  !new RegExp(`^\\s*(?:[[({]|${CALL.source})`).test(source) && /[\s,;|]/.test(source.trim());

/** As JSON, a list whose brackets may have been left out. */
export function listOf(source, pointer) {
  const { nested } = parseValues(source, pointer);
  return textOf(Array.isArray(nested) ? nested : [nested]);
}
