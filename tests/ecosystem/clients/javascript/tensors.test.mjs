// Tensors reach a real server and come back unchanged, or are refused with the cause.

import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { Tensorwire } from "tensorwire";

const service = new Tensorwire(process.env.TENSORWIRE_URL);
const echo = async (x) => (await service.evaluate("x", { x })).result;
const tensor = (dtype, shape, data) => ({ dtype, shape, data });

test("a large result outlasts the replies that follow it", async () => {
  const sent = [0, 1, 2, 3].map((n) => new Float32Array(90_000 - 9000 * n).fill(n));
  const results = [await echo(sent[0]), ...(await Promise.all(sent.slice(1).map(echo)))];
  for (const [n, { data }] of results.entries()) assert.deepEqual(data, sent[n]);
});

for (const dtype of ["float16", "bfloat16"]) {
  test(`${dtype} is widened and rounded as the server does it`, async () => {
    const bits = Uint16Array.from({ length: 1 << 16 }, (_, index) => index);
    const all = await service.run("cast", { x: { dtype, data: bits }, dtype: "float32" });
    assert.deepEqual([...(await echo({ dtype, data: bits })).data], [...all.data]);
    const steps = [...all.data.subarray(0, 1 << 15)].filter(Number.isFinite);
    assert.equal(steps.at(-1), dtype === "float16" ? 65504 : 2 ** 128 - 2 ** 120);
    const midpoints = steps.slice(1).map((value, index) => (value + steps[index]) / 2);
    const data = Float64Array.from(
      midpoints.flatMap((m) => [m, -m, m * (1 + 1e-15), m * (1 - 1e-15)]),
    );
    assert.deepEqual(await echo({ dtype, data }), await service.run("cast", { x: data, dtype }));
  });
}

test("views, Buffers, rows and arrays of another realm serve as inputs", async () => {
  const view = Float32Array.of(1, 2, 3, 4).subarray(1, 3);
  assert.deepEqual(await echo(view), tensor("float32", [2], Float32Array.of(2, 3)));
  for (const bytes of [Buffer.from([7, 8]), Uint8ClampedArray.of(7, 8)]) {
    assert.deepEqual(await echo(bytes), tensor("uint8", [2], Uint8Array.of(7, 8)));
  }
  assert.deepEqual(
    await echo([view, view]),
    tensor("float32", [2, 2], Float32Array.of(2, 3, 2, 3)),
  );
  assert.equal((await echo(runInNewContext("Int16Array.of(5)"))).dtype, "int16");
  assert.deepEqual((await echo({ shape: [2, 1], data: view })).shape, [2, 1]);
  assert.deepEqual(
    (
      await echo({
        dtype: "complex64",
        data: [
          [1, 2],
          [3, 4],
          [5, 6],
        ],
      })
    ).shape,
    [3],
  );
});

test("lists and numbers have no dtype", async () => {
  for (const [given, dtype] of [
    [[[1, 2]], "int64"],
    [[1, 0.5], "float64"],
    [-0, "float64"],
    [2 ** 60, "float64"],
    [[2n ** 63n, 1], "uint64"],
    [[true], "bool"],
    [[], "float64"],
  ]) {
    assert.equal((await echo(given)).dtype, dtype);
  }
  assert.equal((await echo([2n ** 53n + 1n, 1])).data[0], 2n ** 53n + 1n);
  const a = Float32Array.of(1, 2);
  assert.deepEqual((await service.run("multiply", { a, b: 0.5 })).data, Float32Array.of(0.5, 1));
  assert.equal((await service.run("concat", { tensors: [a, [3]] })).dtype, "float32");
});

test("every op's example runs", async () => {
  const { ops } = await (await fetch(`${process.env.TENSORWIRE_URL}/v1/ops`)).json();
  for (const { name, example, outputs } of ops) {
    const expected = outputs.length > 1 ? outputs : ["dtype", "shape", "data"];
    assert.deepEqual(Object.keys(await service.run(name, example)), expected, name);
  }
});

test("steps keep what JSON.stringify would lose", async () => {
  const steps = [
    { id: "low", op: "pad", x: "x", before: [1], after: [0], value: -Infinity },
    { id: "big", op: "add", a: 2n ** 53n, b: BigInt64Array.of(1n) },
    { id: "__proto__", op: "multiply", a: "x", b: -0 },
  ];
  const outputs = steps.map(({ id }) => id);
  const out = await service.pipeline({ x: Float32Array.of(1) }, steps, { outputs });
  const values = Object.values(out).map(({ data }) => [...data]);
  assert.deepEqual(values, [[-Infinity, 1], [2n ** 53n + 1n], [-0]]);
});

test("a plan takes shapes, tensors and sizes", async () => {
  const inputs = {
    x: { dtype: "float32", shape: [1000, 4] },
    v: new Float32Array(1000),
    k: 2,
    r: [0.5],
  };
  const plan = await service.plan("y = x[:, :k] * r\nv[v > 0]", inputs);
  assert.deepEqual(plan.lines[1].y, { dtype: "float32", shape: [1000, 2] });
  assert.deepEqual(plan.tensors.result.shape, [null]);
  assert.equal(plan.explanation, undefined);
  assert.match((await service.plan("exp(x)", { x: inputs.x }, { explain: true })).explanation, /exp/);
  const steps = [{ id: "t", op: "transpose", x: "x" }];
  assert.deepEqual((await service.plan(steps, { x: inputs.x })).tensors.t.shape, [4, 1000]);
});

test("what a typed array would damage is refused", async () => {
  const endless = [];
  endless.push(endless);
  for (const [x, reason] of [
    [[[1, 2], [3]], /inputs\.x\[1\] should be a list of 2/],
    [[1, null], /\[1\] is of type Null/],
    [[1, "2"], /\[1\] is of type String/],
    [["a", "\ud800"], /\[1\] holds NUL or a lone surrogate/],
    [{ dtype: "string", data: ["a", 7] }, /\[1\] is of type Number, not a string/],
    [new Array(2), /\[0\] is of type Undefined/],
    [[1, true], /boolean among numbers/],
    [endless, /over 32 axes/],
    [{ dtype: "int8", data: [[1, 300]] }, /\[0, 1\] is 300, outside the range of int8/],
    [{ dtype: "uint64", data: [-1n] }, /outside the range/],
    [{ dtype: "int32", data: [1.5] }, /not an exact int32/],
    [{ dtype: "int64", data: [2 ** 53] }, /write it as a BigInt/],
    [{ dtype: "float32", data: [1e39] }, /outside the range/],
    [{ dtype: "float16", data: Float32Array.of(65520) }, /outside the range/],
    [{ dtype: "bool", data: [2] }, /outside the range/],
    [{ dtype: "float32", data: Buffer.alloc(4) }, /must be a Float32Array/],
    [{ dtype: "float", data: [1] }, /use one of/],
    [{ shape: [2, 2], data: [1, 2, 3] }, /needs 4 numbers/],
    [{ shape: [3, 1], data: [[1, 2, 3]] }, /has the shape \[1, 3\]/],
    [{ dtype: "complex64", data: [1, 2, 3] }, /two to an element/],
    [{ dims: [1, 1], data: [1] }, /the field "dims"/],
    [new ArrayBuffer(4), /of type ArrayBuffer/],
    [undefined, /of type Undefined/],
  ]) {
    await assert.rejects(echo(x), { name: "TensorwireError", detail: reason, status: null });
  }
  await assert.rejects(service.evaluate("x", new Map([["x", 1]])), /must be an object/);
  await assert.rejects(service.evaluate("x", { x: 1 }, ["x"]), TypeError);
  await assert.rejects(
    service.evaluate("x", { x: 1 }, { output: ["x"] }),
    /"output" is not an option/,
  );
});

test("a key that cannot be sent is never shown", () => {
  const keyed = () => new Tensorwire("localhost", { apiKey: "sec\nret" });
  assert.throws(keyed, { message: "The API key holds a control character." });
});
