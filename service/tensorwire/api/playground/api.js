// Talks to the service, through the JavaScript client.
//
// A call is `{kind, op, fields}`, where `kind` is "program", "op" or "pipeline". `fields` is a Map,
// whose values are Maps, arrays, nodes of JSON, or inputs. An input has its elements as `tensor`,
// and is `{kind: "typed", dtype, shape, data}` with texts, or `{kind: "file", name, format, key}`.

import { SERVICE_URL } from "./address.js";
import { Tensorwire } from "./client.js";
import { typedText } from "./body.js";
import { currentKey, noteKeyVerdict } from "./key.js";

/** There are no retries: a person can press Run again, and would rather know at once. */
export function service(onResponse = () => {}) {
  const apiKey = currentKey();
  return new Tensorwire(SERVICE_URL, {
    apiKey,
    retries: 0,
    async fetch(url, request) {
      const response = await fetch(url, request);
      if (apiKey === currentKey()) noteKeyVerdict(response.status);
      onResponse(response);
      return response;
    },
  });
}

/** Parameters stay text, which the server reads exactly. */
function argumentOf(value) {
  if (value instanceof Map) {
    return Object.fromEntries([...value].map(([name, child]) => [name, argumentOf(child)]));
  }
  if (Array.isArray(value)) return value.map(argumentOf);
  return value.tensor ?? (value.kind === "string" ? JSON.parse(value.text) : value.text);
}

async function resultsOf(client, { kind, op, fields }, signal) {
  const given = argumentOf(fields);
  if (kind === "op") {
    const result = await client.run(op, given, { signal });
    return "dtype" in result ? { result } : result;
  }
  const options = { signal, outputs: given.outputs && JSON.parse(given.outputs) };
  if (kind === "program") return client.evaluate(given.program, given.inputs, options);
  return client.pipeline(given.inputs, given.steps, options);
}

export async function send(call, signal) {
  let serverTiming = "";
  const client = service(({ headers }) => (serverTiming = headers.get("server-timing") ?? ""));
  const started = performance.now();
  const tensors = Object.entries(await resultsOf(client, call, signal));
  return { tensors, serverTiming, totalMs: performance.now() - started };
}

/** By the number of a line, the tensors that it gives. `lineCount` plans only the first lines. */
export async function planLines({ fields }, signal, lineCount = Infinity) {
  const { program, inputs, outputs } = argumentOf(fields);
  const text = program.split("\n").slice(0, lineCount).join("\n");
  const wanted = text === program && outputs ? JSON.parse(outputs) : undefined;
  return (await service().plan(text, inputs, { signal, outputs: wanted })).lines ?? {};
}

/** Typed values in a chosen dtype. The server rounds them once, where the page would twice. */
export async function echo(typed, signal) {
  const step = `{"id": "x", "op": "cast", "x": ${typedText(typed)}, "dtype": "${typed.dtype}"}`;
  return (await service().pipeline({}, `[${step}]`, { signal })).x;
}
