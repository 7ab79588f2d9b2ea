// Why an attempt failed, and so whether another is safe.

/**
 * `passing` means that it may go otherwise next time.
 * @typedef {{error: TensorwireError, passing: boolean, mayBeApplied: boolean,
 *   retryAfterMs?: number}} Failure
 */

import { TensorwireError } from "./errors.js";
import { readJson } from "./messages.js";

/**
 * For replies that are not the service's own, such as a proxy's.
 * @type {Record<number, string>}
 */
const CODES = {
  401: "UNAUTHORIZED",
  404: "NOT_FOUND",
  413: "BODY_TOO_LARGE",
  429: "OVERLOADED",
  502: "OVERLOADED",
  503: "OVERLOADED",
  504: "DEADLINE_EXCEEDED",
};
// What Node gives as the cause. A browser gives none.
const NEVER_CONNECTED = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];
const DROPPED = ["ECONNRESET", "EPIPE", "UND_ERR_SOCKET"];

/** @param {Uint8Array} body */
function problemIn(body) {
  try {
    const problem = readJson(body);
    return typeof problem.code === "string" && typeof problem.detail === "string" ? problem : null;
  } catch {
    return null;
  }
}

/** @type {(headers: Headers, name: string) => number} */
export const millisecondsIn = (headers, name) => 1000 * Math.max(Number(headers.get(name)) || 0, 0);

/** @type {(response: Response, body: Uint8Array, cause?: unknown) => Failure} */
export function badReply({ status, headers }, body, cause) {
  const problem = problemIn(body);
  const foreign =
    `The answer, with status ${status}, is not Tensorwire's; ` +
    "check the URL, and any proxy on the way.";
  const error = problem
    ? new TensorwireError(problem.code, problem.detail, {
        pointer: problem.pointer,
        context: problem.context,
        messages: problem.messages,
        requestId: problem.request_id,
        status,
      })
    : new TensorwireError(CODES[status] ?? "INTERNAL", foreign, {
        context: { status },
        status,
        cause,
      });
  return {
    error,
    passing: ["OVERLOADED", "RATE_LIMITED", "WRITE_UNCERTAIN"].includes(error.code),
    // nginx words its own errors as the service does, but never calls a doubtful write OVERLOADED.
    mayBeApplied: problem ? error.code === "WRITE_UNCERTAIN" : status >= 500 || cause !== undefined,
    retryAfterMs: millisecondsIn(headers, "retry-after"),
  };
}

/**
 * A server that was `reached` before may be restarting. One that never was is a wrong address.
 * @type {(url: string, cause: any, reached: boolean) => Failure}
 */
export function noReply(url, cause, reached) {
  const reason = cause?.cause?.code;
  // A streamed request is not told which status it was.
  if (cause?.cause?.message === "unexpected redirect") {
    const detail = `The server at ${url} redirects; check the URL.`;
    return { error: new TensorwireError("INTERNAL", detail), passing: false, mayBeApplied: false };
  }
  const detail =
    `The server at ${url} did not answer${reason ? ` (${reason})` : ""}. ` +
    "Check that it is running.";
  return {
    error: new TensorwireError("CONNECTION_FAILED", detail, { cause }),
    passing: reached || DROPPED.includes(reason),
    mayBeApplied: !NEVER_CONNECTED.includes(reason),
  };
}

/** @type {(url: string, timeoutMs: number) => Failure} */
export function timedOut(url, timeoutMs) {
  const detail = `The server at ${url} did not answer within ${timeoutMs / 1000} s.`;
  return { error: new TensorwireError("TIMEOUT", detail), passing: false, mayBeApplied: true };
}

/**
 * Once a write is in doubt, a later refusal settles nothing.
 * @param {TensorwireError} cause
 */
export function uncertainWrite(cause) {
  if (["ALREADY_APPLIED", "WRITE_UNCERTAIN"].includes(cause.code)) return cause;
  const detail = `${cause.detail} The write may have been applied; read the entry to find out.`;
  return new TensorwireError("WRITE_UNCERTAIN", detail, { status: cause.status, cause });
}
