// Checks typed JSON without converting its numbers: JSON.parse would round 64-bit integers, and it
// refuses the bare NaN and Infinity that the service reads.

import { pointerTo } from "./client.js";
import { problemAt } from "./problem.js";

const SPACE = /[ \t\r\n]*/y;
const NUMBER = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?(?![\w.])/y;
const WORD = /(?:true|false|null|NaN|-?Infinity)(?!\w)/y;
const STRING = /"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"/y;
const DEEPEST = 64;

/**
 * One whole value, as a node `{kind, text, start}`. A "list" has `items`, an "object" has a Map of
 * `members`; the other kinds are "number", "word" and "string".
 */
export function parseJson(source, pointer) {
  let at = 0;

  function match(pattern) {
    pattern.lastIndex = at;
    const found = pattern.test(source);
    if (found) at = pattern.lastIndex;
    return found;
  }

  function take(mark) {
    match(SPACE);
    const found = source[at] === mark;
    if (found) at += 1;
    return found;
  }

  function fail(fault) {
    throw problemAt(source, at, fault, pointer);
  }

  function expected(wanted) {
    const [found] = source.slice(at, at + 16).match(/^-?[\w.]+|^./su) ?? [];
    fail(`expected ${wanted}, but ${found ? `found “${found}”` : "the text ends"}`);
  }

  function sequence(closer, readOne) {
    if (take(closer)) return;
    for (readOne(); !take(closer); readOne()) {
      if (!take(",")) expected(`“,” or “${closer}”`);
      const comma = at - 1;
      if (!take(closer)) continue;
      // The server would refuse a trailing comma. A space in its place moves nothing else.
      source = `${source.slice(0, comma)} ${source.slice(comma + 1)}`;
      return;
    }
  }

  function member(members, depth) {
    match(SPACE);
    const start = at;
    if (!match(STRING)) expected("a name in double quotes");
    const name = JSON.parse(source.slice(start, at));
    if (members.has(name)) fail(`“${name}” is given twice`);
    if (!take(":")) expected("“:”");
    members.set(name, value(depth));
  }

  function value(depth) {
    if (depth > DEEPEST) fail("this is nested too deeply");
    match(SPACE);
    const node = { kind: null, text: "", start: at };
    if (match(NUMBER)) node.kind = "number";
    else if (match(WORD)) node.kind = "word";
    else if (match(STRING)) node.kind = "string";
    else if (take("[")) {
      Object.assign(node, { kind: "list", items: [] });
      sequence("]", () => node.items.push(value(depth + 1)));
    } else if (take("{")) {
      Object.assign(node, { kind: "object", members: new Map() });
      sequence("}", () => member(node.members, depth + 1));
    } else expected('a value such as 0.5, true, [1, 2] or "a name in double quotes"');
    node.text = source.slice(node.start, at);
    return node;
  }

  const root = value(0);
  match(SPACE);
  if (at < source.length) expected("nothing more (a list needs square brackets around it)");
  return root;
}

export const stringNode = (text) => ({ kind: "string", text: JSON.stringify(text) });

/** The deepest node on the way to a pointer. */
export function nodeAt(node, pointer) {
  for (const [key, child] of node.members ?? node.items?.entries() ?? []) {
    const step = pointerTo(key);
    if (`${pointer}/`.startsWith(`${step}/`)) return nodeAt(child, pointer.slice(step.length));
  }
  return node;
}

/** A plain value on one line, spaced for reading. */
export function spacedJson(value) {
  if (Array.isArray(value)) return `[${value.map(spacedJson).join(", ")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const members = Object.entries(value).map((pair) => pair.map(spacedJson).join(": "));
  return `{${members.join(", ")}}`;
}
