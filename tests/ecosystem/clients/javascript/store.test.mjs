// The store, beyond the cases of all clients.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Tensorwire } from "tensorwire";

const { store } = new Tensorwire(process.env.TENSORWIRE_URL);
const NPY_HEADER = "{'descr': '|u1', 'fortran_order': False, 'shape': (1,)}".padEnd(117) + "\n";
const NPY_FILE = new Blob([Buffer.from(`\x93NUMPY\x01\x00\x76\x00${NPY_HEADER}\x07`, "latin1")]);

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
