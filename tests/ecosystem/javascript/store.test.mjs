// The store's methods, and that no write is made twice.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Tensorwire } from "tensorwire";
import { TIMEOUT_MS, drop, flaky, overloaded, page, timeoutTrigger } from "./flaky.mjs";

const { store } = new Tensorwire(process.env.TENSORWIRE_URL);
const NPY_HEADER = "{'descr': '|u1', 'fortran_order': False, 'shape': (1,)}".padEnd(117) + "\n";
const NPY_FILE = new Blob([Buffer.from(`\x93NUMPY\x01\x00\x76\x00${NPY_HEADER}\x07`, "latin1")]);

test("an entry is put, read, run, updated and deleted", async () => {
  const vectors = { dtype: "float32", shape: [2, 2], data: Float32Array.of(1, 0, 0, 1) };
  const entry = await store.put("cycle", { vectors }, { program: "vectors @ q" });
  assert.deepEqual(entry.inputs, ["q"]);
  assert.deepEqual(await store.describe("cycle"), entry);
  assert.deepEqual(await store.get("cycle"), { vectors });
  assert.deepEqual(
    (await store.evaluate("cycle", { q: [3, 4] })).result.data,
    Float32Array.of(3, 4),
  );
  const own = await store.evaluate("cycle", {}, { program: "a = 1\nb = a + 1", outputs: ["a"] });
  assert.deepEqual(Object.keys(own), ["a"]);

  const options = { save: ["total"], outputs: ["total"], ifMatch: entry.version };
  const update = () =>
    store.update("cycle", "vectors *= k\ntotal = vectors.sum()", { k: 2 }, options);
  const { outputs, ...updated } = await update();
  assert.equal(outputs.total.data[0], 4);
  assert.deepEqual(await store.describe("cycle"), updated);
  assert.deepEqual(Object.keys(updated.tensors).sort(), ["total", "vectors"]);
  await assert.rejects(update(), { code: "VERSION_MISMATCH" });
  await assert.rejects(store.put("cycle", { vectors }, { ifNoneMatch: "*" }), { status: 412 });

  assert.equal(await store.delete("cycle"), undefined);
  await assert.rejects(store.get("cycle"), { code: "NOT_FOUND" });
  await assert.rejects(store.delete(".."), { code: "INVALID_REQUEST" });
});

test("a file is put as it is, and the list has every page", async () => {
  await store.put("list-a", { x: [1, 2] });
  const file = await (await fetch(`${process.env.TENSORWIRE_URL}/v1/store/list-a/binary`)).blob();
  await store.put("list-b", file, { program: "x + 1" });
  assert.deepEqual((await store.evaluate("list-b")).result.data, BigInt64Array.of(2n, 3n));
  await store.putProgram("list-b", "-x");
  assert.deepEqual((await store.evaluate("list-b")).result.data, BigInt64Array.of(-1n, -2n));
  const oneToAPage = (url, request) => fetch(url.replace(/limit=\d+/, "limit=1"), request);
  const entries = await new Tensorwire(process.env.TENSORWIRE_URL, {
    fetch: oneToAPage,
  }).store.list();
  const names = entries.map(({ name }) => name).filter((name) => name.startsWith("list-"));
  assert.deepEqual(names, ["list-a", "list-b"]);
  assert.equal(typeof entries[0].modified, "string");
});

test("put keeps the entry's program, unless it is given one or null", async () => {
  for (const tensors of [{ kept: Uint8Array.of(7) }, NPY_FILE]) {
    await store.put("kept", { kept: 1 }, { program: "kept + 1" });
    assert.equal((await store.put("kept", tensors)).program, "kept + 1");
    assert.equal((await store.put("kept", tensors, { program: undefined })).program, "kept + 1");
    assert.equal((await store.put("kept", tensors, { program: null })).program, null);
  }
});

test("a long program goes beside a file of any kind, unchanged", async () => {
  const program = `${"# naïve & long\n".repeat(3000)}y = 1\r\ny + 1`;
  const lone = await store.put("long.v1", NPY_FILE, { program });
  assert.deepEqual([Object.keys(lone.tensors), lone.program], [["long.v1"], program]);

  const { tensors } = await store.put("long", { a: [1], b: [2.5] }, { program: "a + b" });
  const file = await (await fetch(`${process.env.TENSORWIRE_URL}/v1/store/long/binary`)).blob();
  for (const given of [program, null]) {
    const copy = await store.put("long-copy", file, { program: given });
    assert.deepEqual([copy.tensors, copy.program], [tensors, given]);
  }
});

test("a plan can be of a run on an entry", async () => {
  const service = new Tensorwire(process.env.TENSORWIRE_URL);
  await store.put("planned", { w: Float32Array.of(1, 2, 3) }, { program: "y = w * q" });
  const own = await service.plan(null, { q: 2 }, { entry: "planned" });
  assert.deepEqual(own.tensors.y, { dtype: "float32", shape: [3] });
  const other = await service.plan("y = w[:2]", {}, { entry: "planned" });
  assert.deepEqual(other.tensors.y.shape, [2]);
});

test("a write that may have been applied is never repeated", async (t) => {
  const writes = [
    (to) => to.put("once", { n: 0 }),
    (to) => to.update("once", "n += 1"),
    (to) => to.delete("once"),
  ];
  for (const fault of [drop, timeoutTrigger(t), page(502), page(503), page(504), page(200)]) {
    for (const write of writes) {
      const { url, seen } = await flaky(t, fault);
      const service = new Tensorwire(url, { timeoutMs: TIMEOUT_MS });
      await assert.rejects(write(service.store), { code: "WRITE_UNCERTAIN" });
      assert.equal(seen.length, 1);
    }
  }
});

test("a write that was turned away is repeated, and so is any read", async (t) => {
  await store.put("count", { n: 0 });
  const turnedAway = await flaky(t, overloaded(), page(429));
  await new Tensorwire(turnedAway.url).store.update("count", "n += 1");
  const dropped = await flaky(t, drop, page(502));
  assert.equal((await new Tensorwire(dropped.url).store.get("count")).n.data[0], 1n);
});
