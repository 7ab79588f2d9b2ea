// Calls Tensorwire through the generated types. Optional arguments: in.npy out.npy.
import { readFile, writeFile } from "node:fs/promises";
import createClient from "openapi-fetch";
import type { components, paths } from "./tensorwire.js";

const client = createClient<paths>({
  baseUrl: process.env.TENSORWIRE_URL ?? "http://localhost:8000",
  headers: { Authorization: `Bearer ${process.env.TENSORWIRE_API_KEY ?? "none"}` },
});

// The client returns an error; it does not throw it.
function checked<T>({ data, error }: { data?: T; error?: components["schemas"]["Problem"] }): T {
  if (data === undefined) throw new Error(`${error?.code}: ${error?.detail}`);
  return data;
}

const inverted = checked(
  await client.POST("/v1/ops/inverse", {
    body: { x: { dtype: "float64", shape: [2, 2], data: [4, 2, 2, 2] } },
  }),
).result;
console.log("inverse", inverted.data!.join(" "));

// base64 holds the little-endian bytes, and keeps integers that a JavaScript number would round.
const base64 = Buffer.from(BigInt64Array.of(1n, 2n, 3n, 2n ** 53n + 1n).buffer).toString("base64");
const turned = checked(
  await client.POST("/v1/ops/transpose", { body: { x: { dtype: "int64", shape: [2, 2], base64 } } }),
).result;
// A copy, because a small Buffer is a slice of a shared pool.
const bytes = new Uint8Array(Buffer.from(turned.base64!, "base64"));
console.log("transpose", new BigInt64Array(bytes.buffer).join(" "));

// A result can be sent back as it came.
const { outputs } = checked(
  await client.POST("/v1/pipeline", {
    body: {
      inputs: { a: inverted },
      steps: [
        { id: "square", op: "matmul", a: "a", b: "a" },
        { id: "total", op: "sum", x: "square" },
      ],
    },
  }),
);
console.log("pipeline", outputs.total.data!.join(" "));

const evaluated = checked(
  await client.POST("/v1/evaluate", {
    body: { program: "np.trace(a @ a)", inputs: { a: inverted } },
  }),
);
console.log("program", evaluated.outputs.result.data!.join(" "));

const { error } = await client.POST("/v1/ops/inverse", {
  body: { x: { dtype: "float64", shape: [2, 2], data: [1, 2, 2, 4] } },
});
if (error) console.log(`error ${error.status} ${error.code}`);

const [source, target] = process.argv.slice(2);
if (target) {
  const file = await readFile(source);
  const reply = await client.POST("/v1/ops/transpose/binary", {
    params: { query: { perm: "2,0,1" } },
    // The types call a file a string, and the client would write it as JSON.
    body: "",
    bodySerializer: () => file,
    headers: { "Content-Type": "application/octet-stream" },
    parseAs: "arrayBuffer",
  });
  await writeFile(target, new Uint8Array(checked(reply)));
}
