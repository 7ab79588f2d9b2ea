export class TensorwireError extends Error {
  name = "TensorwireError";

  /**
   * @param {string} code
   * @param {string} detail
   * @param {{pointer?: string | null, context?: Record<string, unknown>, status?: number | null,
   *   messages?: string[], requestId?: string | null, cause?: unknown}} [facts]
   */
  constructor(code, detail, facts = {}) {
    super(`${code}: ${detail}`, "cause" in facts ? { cause: facts.cause } : {});
    this.code = code;
    this.detail = detail;
    this.pointer = facts.pointer ?? null;
    this.context = facts.context ?? {};
    this.messages = facts.messages ?? [];
    this.status = facts.status ?? null;
    this.requestId = facts.requestId ?? null;
  }
}

/** @param {...(string | number)} parts */
export const pointerTo = (...parts) =>
  parts.map((part) => "/" + String(part).replaceAll("~", "~0").replaceAll("/", "~1")).join("");

/**
 * A JSON pointer as people write it: `/tensors/1` is `tensors[1]`.
 * @param {string} pointer
 */
const labelOf = (pointer) =>
  pointer
    .replace(/\/(\d+)(?=\/|$)/g, "[$1]")
    .replaceAll("/", ".")
    .slice(1);

/** @type {(code: string, pointer: string, problem: string) => TensorwireError} */
export const refusal = (code, pointer, problem) =>
  new TensorwireError(code, `${labelOf(pointer)}${problem}.`, { pointer });

/**
 * An option that is silently ignored could change the answer.
 * @param {object} options
 * @param {string[]} known
 */
export function checkOptions(options, known) {
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown === undefined && !(options instanceof AbortSignal)) return;
  const fault = options.constructor === Object ? `"${unknown}" is not an option` : "Give an object";
  throw new TypeError(`${fault}. The options are ${known.join(", ")}.`);
}
