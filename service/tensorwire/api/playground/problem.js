// An error for the user to read, from the server or from this page.

import { TensorwireError } from "./client.js";

export class Problem extends Error {
  /** `pointer` is the JSON pointer of the field at fault, and `place` a line and column in it. */
  constructor(detail, { pointer = null, place = null, code = null, requestId = null } = {}) {
    super(detail);
    // `messages` are what a program printed before it failed.
    Object.assign(this, { pointer, place, code, requestId, messages: [] });
  }

  /** Whether the service never judged the request. */
  get unanswered() {
    return ["CONNECTION_FAILED", "TIMEOUT"].includes(this.code);
  }
}

export function asProblem(error) {
  if (error instanceof Problem) return error;
  if (!(error instanceof TensorwireError)) return new Problem(error.message);
  const { detail, pointer, code, requestId, context } = error;
  const place = context.line ? { line: context.line, column: context.column } : null;
  const facts = { pointer: place ? "/program" : pointer, place, code, requestId };
  return Object.assign(new Problem(detail, facts), { messages: error.messages });
}

/** The line and column of an offset in a text, from 1. Columns count characters, as the server's do. */
export function placeOf(text, offset) {
  const lines = text.slice(0, offset).split("\n");
  return { line: lines.length, column: [...lines.at(-1)].length + 1 };
}

export function problemAt(text, offset, fault, pointer) {
  const place = placeOf(text, offset);
  return new Problem(`Line ${place.line}, column ${place.column}: ${fault}.`, { pointer, place });
}

export const isWithin = (pointer, parent) => `${pointer}/`.startsWith(`${parent}/`);
