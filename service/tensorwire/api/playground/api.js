// Talks to the service, through the JavaScript client.
//
// A call is `{kind, op, entry, fields}`, where `kind` is "program", "op" or "pipeline". `fields` is
// a Map, whose values are Maps, arrays, nodes of JSON, or inputs. An input has its elements as
// `tensor`, and is `{kind: "typed", dtype, shape, data}` with texts, or `{kind: "file", file, ...}`.

import { SERVICE_URL } from "./address.js";
import { typedText } from "./body.js";
import { Connection, Tensorwire, extensionOf, form, sizeOf } from "./client.js";
import { changedText, hasChanged } from "./formats.js";
import { readReply } from "./in-worker.js";
import { currentKey, noteKeyVerdict } from "./key.js";
import { safetensorsFile } from "./pack.js";
import { Problem } from "./problem.js";
import { inputsOf, withRates } from "./snippets.js";

const NO_TENSORS = safetensorsFile(new Map());
// A plan may need the elements of an input this small, since it can be a size or a shape.
const PLANNED_ELEMENTS = 64;

/** There are no retries: a person can press Run again, and would rather know at once. */
function optionsWith(onSuccess = (response) => response) {
  const apiKey = currentKey();
  return {
    apiKey,
    retries: 0,
    async fetch(url, request) {
      const response = await fetch(url, request);
      if (apiKey === currentKey()) noteKeyVerdict(response.status);
      return response.ok ? onSuccess(response) : response;
    },
  };
}

export const service = () => new Tensorwire(SERVICE_URL, optionsWith());

/** The reply to what `ask` does with a client's options, kept from the page's thread as a Blob. */
async function rawReply(ask) {
  const reply = {};
  await ask(
    optionsWith(async (response) => {
      // A proxy's page of its own is left for the client to refuse.
      if (response.headers.get("content-type")?.startsWith("text/")) return response;
      Object.assign(reply, { body: await response.blob(), headers: response.headers });
      return new Response(NO_TENSORS);
    }),
  );
  return reply;
}

/** For what the client has no method for, or would round. Gives the reply as a Blob. */
export async function request(message, { signal, timeoutMs } = {}) {
  const ask = (options) =>
    new Connection(SERVICE_URL, options).send({ ...message, read() {} }, { signal, timeoutMs });
  return (await rawReply(ask)).body;
}

/** The reply has the format of a form's first file. */
function postFile(path, part, file, texts, signal) {
  const fileName = `x${extensionOf(file)}`;
  const parts = [
    { name: "inputs", pieces: [NO_TENSORS] },
    { name: part, fileName, pieces: [file] },
  ];
  return request({ method: "POST", path, ...form(parts, texts) }, { signal }).catch((error) => {
    error.detail &&= error.detail.replace(/^In the part '\w+': /, "");
    throw error;
  });
}

/** What the server reads in a form's part. With `data`, a table's numbers come too, as texts. */
export async function inspect(part, file, { data = false, signal } = {}) {
  const reply = await postFile(`/v1/inspect?data=${data}`, part, file, {}, signal);
  const asText = (_, value, { source }) => (typeof value === "string" ? value : (source ?? value));
  return JSON.parse(await reply.text(), data ? asText : null);
}

/** A Map of the named tensors, as the server reads them. */
export async function tensorsIn(part, file, names) {
  if (names.length === 0) return new Map();
  const program = `{name: tensors[name] for name in ${JSON.stringify(names)}}`;
  return (await readReply(await postFile("/v1/evaluate/binary", part, file, { program }))).tensors;
}

const operandOf = ({ dtype, shape, data, untyped }) => ({ dtype, shape, data, untyped });

/** A file's bytes go as they are. */
function toSend({ kind, format, file, tensor }) {
  if (kind === "typed") return operandOf(tensor);
  return format === "media" ? file : safetensorsFile(new Map([["x", tensor]]));
}

function toPlan({ kind, tensor }) {
  const { dtype, shape } = tensor;
  return kind === "typed" || sizeOf(shape) <= PLANNED_ELEMENTS
    ? operandOf(tensor)
    : { dtype, shape };
}

/** Parameters stay text, which the server reads exactly. */
function argumentOf(value, ofInput) {
  const inner = (child) => argumentOf(child, ofInput);
  if (value instanceof Map) {
    return Object.fromEntries([...value].map(([name, child]) => [name, inner(child)]));
  }
  if (Array.isArray(value)) return value.map(inner);
  if (value.tensor) return ofInput(value);
  return value.kind === "string" ? JSON.parse(value.text) : value.text;
}

function ask(client, { kind, op, entry, fields }, signal) {
  const given = argumentOf(fields, toSend);
  if (kind === "op") return client.run(op, given, { signal });
  const { program, inputs, steps, outputs } = given;
  const options = { signal, outputs: outputs && JSON.parse(outputs) };
  if (kind === "pipeline") return client.pipeline(inputs, steps, options);
  if (entry) return client.store.evaluate(entry, inputs, { ...options, program });
  return client.evaluate(program, inputs, options);
}

/** To fetch, a file that can no longer be read looks like a server that does not answer. */
export async function blameChangedFile(files, error) {
  for (const file of error.status ? [] : files) {
    if (await hasChanged(file)) throw new Problem(changedText(file));
  }
  throw error;
}

export async function send(call, signal) {
  const started = performance.now();
  const files = inputsOf(call).flatMap(([, { file }]) => file ?? []);
  const { body, headers } = await rawReply((options) =>
    ask(new Tensorwire(SERVICE_URL, options), call, signal),
  ).catch((error) => blameChangedFile(files, error));
  const totalMs = performance.now() - started;
  const { tensors, metadata } = await readReply(body);
  const messages = JSON.parse(metadata.messages ?? "[]");
  return {
    tensors: [...tensors],
    messages,
    serverTiming: headers.get("server-timing") ?? "",
    totalMs,
  };
}

/** By the number of a line, the tensors that it gives. `lineCount` plans only the first lines. */
export async function planLines(call, signal, lineCount = Infinity) {
  const { entry, fields } = withRates(call);
  const { program, inputs, outputs } = argumentOf(fields, toPlan);
  const text = program.split("\n").slice(0, lineCount).join("\n");
  const wanted = text === program && outputs ? JSON.parse(outputs) : undefined;
  return (await service().plan(text, inputs, { signal, entry, outputs: wanted })).lines ?? {};
}

/** Typed values in a chosen dtype. The server rounds them once, where the page would twice. */
export async function echo(typed, signal) {
  const step = `{"id": "x", "op": "cast", "x": ${typedText(typed)}, "dtype": "${typed.dtype}"}`;
  return (await service().pipeline({}, `[${step}]`, { signal })).x;
}
