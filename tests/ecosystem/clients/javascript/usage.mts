// Checked by tsc, against the installed package's types.

import { type Tensor, Tensorwire, TensorwireError } from "tensorwire";

const service = new Tensorwire("http://localhost:8000", { apiKey: "key", timeoutMs: 1000 });
const inverse: Tensor = await service.run("inverse", {
  x: [
    [4, 2],
    [2, 2],
  ],
});
const { indices } = await service.run("top_k", { x: inverse, k: 1, mode: "largest" });
if (indices.dtype === "int64") indices.data[0] satisfies bigint;
await service.run("concat", { tensors: [inverse, Float32Array.of(1), [1n]] });
await service.evaluate("x", { x: { shape: [1], data: Uint8Array.of(1) } }, { outputs: ["x"] });
await service.pipeline({ x: 1 }, [{ id: "y", op: "concat", tensors: ["x", [1]] }]);
(await service.plan("x", { x: { dtype: "float32", shape: [3] } })).peak_bytes satisfies
  | number
  | null;
(await service.plan("1", {}, { explain: true })).explanation satisfies string | undefined;
await service.plan(null, {}, { entry: "docs" });
await service.store.put("docs", new Blob([]), { program: null });
export const codeOf = (error: unknown): string =>
  error instanceof TensorwireError ? error.code : "";

const { result } = await service.evaluate("x", { x: ["a"], y: "b" }, { seed: 1n });
if (result.dtype === "string") result.data[0] satisfies string;

// @ts-expect-error: a date is not a tensor.
await service.evaluate("x", { x: new Date() });
// @ts-expect-error: there is no such dtype.
await service.evaluate("x", { x: { dtype: "float", data: [1] } });
// @ts-expect-error: svd has no such result.
(await service.run("svd", { x: inverse })).V;
