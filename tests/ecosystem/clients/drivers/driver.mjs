// Makes calls with the JavaScript client.

import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { createInterface } from "node:readline";
import { Tensorwire, TensorwireError, messagesOf } from "tensorwire";

const ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array,
  int16: Int16Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
  uint16: Uint16Array,
  uint32: Uint32Array,
  uint64: BigUint64Array,
  float16: Uint16Array,
  bfloat16: Uint16Array,
  float32: Float32Array,
  float64: Float64Array,
  complex64: Float32Array,
  complex128: Float64Array,
};

const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const mapKeys = (object, convert) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [convert(key), value]));

function native(_, value) {
  if (value?.file) return new File([readFileSync(value.file)], basename(value.file));
  if (value?.integer) return BigInt(value.integer);
  if (value?.float) return Number(value.float);
  if (value?.base64 === undefined) return value;
  const { buffer } = new Uint8Array(Buffer.from(value.base64, "base64"));
  return { dtype: value.dtype, shape: value.shape, data: new ARRAYS[value.dtype](buffer) };
}

function plain(_, value) {
  if (!ArrayBuffer.isView(value?.data)) return value;
  const { data, ...rest } = value;
  return { ...rest, base64: Buffer.from(data.buffer).toString("base64") };
}

const outputs = (tensors) => ({ tensors, messages: messagesOf(tensors) });

async function make(client, { call, args, options, timeout, cancel }) {
  const given = mapKeys(options, camelCase);
  if (timeout) given.timeoutMs = 1000 * timeout;
  if (cancel) given.signal = AbortSignal.timeout(1000 * cancel);
  const [method, owner] = call.replace("put_file", "put").split(".").reverse();
  const changes = method === "rows" && { upsert: args[1], delete: args[2] };
  const words = changes ? [args[0], changes] : args;
  const result = await (owner ? client.store : client)[camelCase(method)](...words, given);
  if (method === "update") return { ...result, outputs: outputs(result.outputs) };
  if (!["run", "evaluate", "get"].includes(method)) return result ?? null;
  return outputs(result.shape ? { result } : result);
}

function described(error) {
  if (error.name === "TimeoutError") return { code: "CANCELLED" };
  if (!(error instanceof TensorwireError)) throw error;
  return { ...error };
}

let client;
for await (const line of createInterface({ input: process.stdin })) {
  const step = JSON.parse(line, native);
  if (step.client) {
    const { url, ...settings } = step.client;
    client = new Tensorwire(url, mapKeys(settings, camelCase));
  }
  const outcome = await make(client, step).then(
    (gives) => ({ gives }),
    (error) => ({ fails: described(error) }),
  );
  console.log(JSON.stringify(outcome, plain));
}
