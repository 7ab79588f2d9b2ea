// An error for the user to read, from the server or from this page.

export class Problem extends Error {
  /** `pointer` is the JSON pointer of the request's field at fault. */
  constructor(detail, { pointer = null, code = null, requestId = null } = {}) {
    super(detail);
    Object.assign(this, { pointer, code, requestId });
  }
}

export const pointerTo = (...parts) =>
  parts.map((part) => "/" + String(part).replaceAll("~", "~0").replaceAll("/", "~1")).join("");

export const isWithin = (pointer, parent) => `${pointer}/`.startsWith(`${parent}/`);
