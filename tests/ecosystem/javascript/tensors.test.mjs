// Tensors reach a real server and come back unchanged, or are refused with the cause.

import assert from "node:assert/strict";
import { test } from "node:test";
import { runInNewContext } from "node:vm";
import { Tensorwire, TensorwireError } from "tensorwire";

const service = new Tensorwire(process.env.TENSORWIRE_URL);
const echo = async (x) => (await service.evaluate("x", { x })).result;
const tensor = (dtype, shape, data) => ({ dtype, shape, data });

test("every dtype keeps its extremes, all in one request", async () => {
  const odd = [-0, NaN, Infinity, -Infinity];
  const inputs = {
    a: tensor("bool", [3], Uint8Array.of(1, 0, 1)),
    b: tensor("int8", [2], Int8Array.of(-128, 127)),
    c: tensor("int16", [1], Int16Array.of(-32768)),
    d: tensor("int32", [], Int32Array.of(-(2 ** 31))),
    e: tensor("int64", [2], BigInt64Array.of(-(2n ** 63n), 2n ** 53n + 1n)),
    f: tensor("uint8", [0, 3], new Uint8Array()),
    g: tensor("uint16", [1], Uint16Array.of(65535)),
    h: tensor("uint32", [1], Uint32Array.of(2 ** 32 - 1)),
    i: tensor("uint64", [1], BigUint64Array.of(2n ** 64n - 1n)),
    j: tensor("float16", [2, 3], Float32Array.of(65504, 2 ** -24, ...odd)),
    k: tensor("bfloat16", [5], Float32Array.of(2 ** 127, ...odd)),
    l: tensor("float32", [5], Float32Array.of(1e-45, ...odd)),
    m: tensor("float64", [5], Float64Array.of(5e-324, ...odd)),
    n: tensor("complex64", [2], Float32Array.of(1, 2, 3, 4)),
    é: tensor("complex128", [1, 1], Float64Array.of(0.1, -0.2)),
  };
  const outputs = await service.evaluate(Object.keys(inputs).join(), inputs);
  assert.deepEqual(outputs, inputs);
  assert.deepEqual(Object.keys(outputs), Object.keys(inputs));
  for (const { data } of Object.values(outputs))
    assert.equal(data.buffer.byteLength, data.byteLength);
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

test("parameters are exact, and every op's example runs", async () => {
  const pad = (x, value) => service.run("pad", { x, before: [1], after: [0], value });
  assert.equal((await pad([0.5], -Infinity)).data[0], -Infinity);
  assert.equal((await pad([1], 2n ** 53n + 1n)).data[0], 2n ** 53n + 1n);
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

test("errors have the server's code and context", async () => {
  const error = await service.evaluate("y = 1\nnp.sqr(y)").catch((thrown) => thrown);
  assert.ok(error instanceof TensorwireError);
  const { code, status, pointer, context, requestId } = error;
  assert.deepEqual([code, status, pointer], ["INVALID_PROGRAM", 422, "/program"]);
  assert.deepEqual(context, { line: 2, column: 1 });
  assert.ok(requestId);
  await assert.rejects(service.run("invers", { x: [[1]] }), { code: "UNKNOWN_OP" });
});

test("a key is sent as UTF-8, and never shown", async () => {
  const keyed = (apiKey) => new Tensorwire(process.env.KEYED_URL, { apiKey });
  assert.deepEqual((await keyed(`${process.env.KEY}\n`).run("abs", { x: -1 })).shape, []);
  await assert.rejects(keyed("wrong").run("abs", { x: -1 }), { code: "UNAUTHORIZED", status: 401 });
  assert.throws(() => keyed("sec\nret"), { message: "The API key holds a control character." });
});
