// What is tried again, and what ends a call.

import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { Tensorwire } from "tensorwire";
import { TIMEOUT_MS, drop, flaky, overloaded, page, timeoutTrigger, watchTimers } from "./flaky.mjs";

const call = (service, options) => service.run("abs", { x: Int8Array.of(-3) }, options);

test("overload, a proxy's refusal and a dropped connection are retried", async (t) => {
  const { url, seen } = await flaky(
    t,
    drop,
    overloaded({ "retry-after": "1" }),
    page(502),
    page(429),
  );
  const pauses = [];
  watchTimers(t, (ms) => pauses.push(ms));
  const x = Int8Array.of(-3);
  const { signal } = new AbortController();
  const answer = new Tensorwire(url).run("abs", { x }, { signal });
  x[0] = 9;
  assert.deepEqual((await answer).data, Int8Array.of(3));
  assert.equal(seen.length, 5);
  // The second that was asked for, and the second backoff.
  assert.ok(pauses.some((ms) => ms >= 1100 && ms <= 1200));
  assert.deepEqual(getEventListeners(signal, "abort"), []);
});

test("the last error is thrown once the retries run out", async (t) => {
  const { url, seen } = await flaky(t, page(503), overloaded(), overloaded());
  await assert.rejects(call(new Tensorwire(url, { retries: 1 })), { detail: "No room." });
  assert.equal(seen.length, 2);
});

test("other answers that are not the service's are named, and not retried", async (t) => {
  const { url, seen } = await flaky(t, page(504), page(200), page(301, { location: "/" }));
  const service = new Tensorwire(url);
  await assert.rejects(call(service), { code: "DEADLINE_EXCEEDED", context: { status: 504 } });
  await assert.rejects(call(service), { code: "INTERNAL", detail: /is not Tensorwire's/ });
  await assert.rejects(call(service), { status: 301 });
  assert.equal(seen.length, 3);
});

test("a refused connection is retried only if the server was there before", async (t) => {
  const { url, stop } = await flaky(t);
  let attempts = 0;
  const options = { retries: 2, fetch: (...request) => (attempts++, fetch(...request)) };
  const acquainted = new Tensorwire(url, options);
  await call(acquainted);
  stop();
  await assert.rejects(call(acquainted), { code: "CONNECTION_FAILED" });
  assert.equal(attempts, 1 + 3);
  await assert.rejects(call(new Tensorwire(url, options)), /ECONNREFUSED/);
  assert.equal(attempts, 1 + 3 + 1);
});

test("a timeout ends a call, in the middle of a reply too", async (t) => {
  const [timeOut, limit] = [timeoutTrigger(t), { timeoutMs: TIMEOUT_MS }];
  const { url } = await flaky(t, timeOut, (response) => response.write("half"));
  await assert.rejects(call(new Tensorwire(url, limit)), { code: "TIMEOUT" });
  const untilHead = (...request) => fetch(...request).finally(() => setImmediate(timeOut));
  await assert.rejects(call(new Tensorwire(url, { fetch: untilHead }), limit), { code: "TIMEOUT" });
  await call(new Tensorwire(url, { timeoutMs: Infinity }));
});

test("a signal ends a call before it, during it, and between its attempts", async (t) => {
  const [during, between] = [new AbortController(), new AbortController()];
  const reason = new Error("enough");
  watchTimers(t, (ms) => ms > 9000 && ms <= 9100 && setImmediate(() => between.abort(reason)));
  const busy = overloaded({ "retry-after": "9" });
  const { url, seen } = await flaky(t, () => during.abort(reason), busy);
  for (const signal of [AbortSignal.abort(reason), during.signal, between.signal]) {
    await assert.rejects(call(new Tensorwire(url), { signal }), reason);
  }
  assert.equal(seen.length, 2);
});
