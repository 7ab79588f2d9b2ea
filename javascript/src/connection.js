// Sends messages to one server, with its key, timeout and retries.

/** @import { CallOptions, ClientOptions } from "../index.js" */
/** @import { Failure } from "./failures.js" */
/** @import { Message } from "./messages.js" */

import { bodyMaker, bytesIn, randomText, recycle } from "./bodies.js";
import { checkOptions } from "./errors.js";
import { badReply, millisecondsIn, noReply, timedOut, uncertainWrite } from "./failures.js";

export const CALL_OPTIONS = ["signal", "timeoutMs"];
const FIRST_DELAY_MS = 100;
const LONGEST_DELAY_MS = 10_000;
// A timer that is set any longer fires at once.
const LONGEST_TIMER_MS = 2 ** 31 - 1;
/** @type {Message<void>} */
const LIVENESS = { method: "GET", path: "/health/live", read() {} };

/** @param {string} url */
function baseOf(url) {
  const address = new URL(url.includes("://") ? url : `http://${url}`);
  const { protocol, username, password, search } = address;
  if (!["http:", "https:"].includes(protocol) || username || password || search || url[0] === "/") {
    throw new TypeError("The URL must be a whole http or https one, with no user and no query.");
  }
  return address.origin + address.pathname.replace(/\/+$/, "");
}

/** @param {string} key */
function bearer(key) {
  // fetch would refuse it later, with the key in its message.
  if (/\p{Cc}/u.test(key)) throw new TypeError("The API key holds a control character.");
  // A header holds bytes, and the server expects a key's UTF-8.
  return `Bearer ${String.fromCharCode(...new TextEncoder().encode(key))}`;
}

/** @type {(ms: number, signal?: AbortSignal) => Promise<void>} */
function pause(ms, signal) {
  return new Promise((resume) => {
    const timer = setTimeout(end, ms);
    signal?.addEventListener("abort", end);
    function end() {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resume();
    }
  });
}

export class Connection {
  #url;
  #headers;
  #timeoutMs;
  #retries;
  #fetch;
  #reached = false;
  /**
   * How long the server remembers a write's Idempotency-Key, once it has been asked.
   * @type {number | undefined}
   */
  #windowMs;

  /**
   * @param {string | URL} url
   * @param {ClientOptions} options
   */
  constructor(url, options) {
    checkOptions(options, ["apiKey", "timeoutMs", "retries", "headers", "fetch"]);
    this.#url = baseOf(String(url).trim());
    this.#headers = new Headers(options.headers);
    const key = options.apiKey?.trim();
    if (key) this.#headers.set("authorization", bearer(key));
    this.#timeoutMs = options.timeoutMs ?? 120_000;
    this.#retries = options.retries ?? 4;
    this.#fetch = options.fetch;
  }

  /**
   * @template Result
   * @param {Message<Result>} message
   * @param {CallOptions} options
   * @returns {Promise<Result>}
   */
  async send(message, { signal, timeoutMs = this.#timeoutMs }) {
    if (!(timeoutMs > 0)) throw new TypeError("timeoutMs must be above 0, or Infinity.");
    const newBody = await bodyMaker(message.pieces, !this.#fetch);
    signal?.throwIfAborted();
    let [inDoubt, repeatableUntil] = [false, 0];
    if (message.writes) {
      message = { ...message, headers: { ...message.headers, "idempotency-key": randomText() } };
      // Half of the window is left for the repeat to arrive in.
      repeatableUntil = Date.now() + (await this.#repeatWindowMs(timeoutMs, signal)) / 2;
    }
    for (let failures = 0; ; failures++) {
      signal?.throwIfAborted();
      const outcome = await this.#attempt(message, newBody(), timeoutMs, signal);
      if ("result" in outcome) return outcome.result;
      signal?.throwIfAborted();
      const { error, passing, mayBeApplied, retryAfterMs = 0 } = outcome;
      inDoubt ||= Boolean(message.writes) && mayBeApplied;
      const backoffMs = FIRST_DELAY_MS * 2 ** failures * (0.5 + Math.random() / 2);
      const pauseMs = Math.min(retryAfterMs + backoffMs, LONGEST_DELAY_MS);
      const tooLate = inDoubt && Date.now() + pauseMs >= repeatableUntil;
      if (!(passing && failures < this.#retries) || tooLate) {
        throw inDoubt ? uncertainWrite(error) : error;
      }
      await pause(pauseMs, signal);
    }
  }

  /**
   * It asks before the first write. After a doubtful one, a newer server might answer.
   * @param {number} timeoutMs
   * @param {AbortSignal} [signal]
   */
  async #repeatWindowMs(timeoutMs, signal) {
    if (this.#windowMs === undefined && this.#retries > 0) {
      await this.#attempt(LIVENESS, {}, timeoutMs, signal);
    }
    return this.#windowMs ?? 0;
  }

  /**
   * @template Result
   * @param {Message<Result>} message
   * @param {RequestInit} body
   * @param {number} timeoutMs
   * @param {AbortSignal} [signal]
   * @returns {Promise<{result: Result} | Failure>}
   */
  async #attempt({ method, path, headers: own = {}, writes, read }, body, timeoutMs, signal) {
    const headers = new Headers(this.#headers);
    for (const [name, value] of Object.entries({ ...own, ...body.headers }))
      headers.set(name, value);
    const attempt = new AbortController();
    const stop = () => attempt.abort();
    const timer = setTimeout(stop, Math.min(timeoutMs, LONGEST_TIMER_MS));
    signal?.addEventListener("abort", stop);
    let response, reply;
    try {
      /** @type {RequestInit} */
      const request = { method, signal: attempt.signal, redirect: "manual", ...body, headers };
      response = await (this.#fetch ?? fetch)(this.#url + path, request);
      this.#reached = true;
      reply = await bytesIn(response);
    } catch (cause) {
      if (attempt.signal.aborted) return timedOut(this.#url, timeoutMs);
      return noReply(this.#url, cause, this.#reached);
    } finally {
      clearTimeout(timer);
      signal?.removeEventListener("abort", stop);
    }
    if (!response.ok) return badReply(response, reply);
    if (writes || path === LIVENESS.path) {
      this.#windowMs = millisecondsIn(response.headers, "idempotency-window");
    }
    try {
      return { result: read(reply) };
    } catch (cause) {
      return badReply(response, reply, cause);
    } finally {
      recycle(reply);
    }
  }
}
