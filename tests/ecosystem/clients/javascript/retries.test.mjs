// What the cases of all clients cannot see: timers, signals and listeners.

import assert from "node:assert/strict";
import { getEventListeners } from "node:events";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { Tensorwire } from "tensorwire";
import { drop, flaky, overloaded, watchTimers } from "./flaky.mjs";

const call = (service, options) => service.run("abs", { x: Int8Array.of(-3) }, options);

test("a retry waits as it is told, and sends the arrays as they were", async (t) => {
  const { url, seen } = await flaky(t, drop, overloaded({ "retry-after": "1" }));
  const pauses = [];
  watchTimers(t, (ms) => pauses.push(ms));
  const x = Int8Array.of(-3);
  const { signal } = new AbortController();
  const answer = new Tensorwire(url, { timeoutMs: Infinity }).run("abs", { x }, { signal });
  x[0] = 9;
  assert.deepEqual((await answer).data, Int8Array.of(3));
  assert.equal(seen.length, 3);
  // The second that was asked for, and the second backoff.
  assert.ok(pauses.some((ms) => ms >= 1100 && ms <= 1200));
  assert.deepEqual(getEventListeners(signal, "abort"), []);
});

test("a reply is read whole, though a proxy drops its length or compresses it", async (t) => {
  const catalog = { ops: Array.from({ length: 50_000 }, (_, index) => index) };
  const text = JSON.stringify(catalog);
  const { url } = await flaky(
    t,
    (response) => response.writeHead(200, { "transfer-encoding": "chunked" }).end(text),
    (response) => response.setHeader("content-encoding", "gzip").end(gzipSync(text)),
  );
  assert.deepEqual(await new Tensorwire(url).catalog(), catalog);
  assert.deepEqual(await new Tensorwire(url).catalog(), catalog);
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
