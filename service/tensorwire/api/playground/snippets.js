// What the writers of code share. The key is never in the code, which reads it from the environment.

import { safetensorsFile } from "./pack.js";

export const KEY_VARIABLE = "TENSORWIRE_API_KEY";
// JSON's escapes mean the same in Python and JavaScript.
export const quoted = JSON.stringify;
export const lines = (...all) => all.filter((line) => line !== false).join("\n");

/** The call's tensors, under the names that a file or a form gives them. */
export function inputsOf({ kind, fields }) {
  if (kind !== "op") return [...fields.get("inputs")];
  const named = [...fields].flatMap(([name, value]) =>
    Array.isArray(value) ? value.map((item, index) => [`${name}.${index}`, item]) : [[name, value]],
  );
  return named.filter(([, { tensor }]) => tensor);
}

export const filesOf = (call) => inputsOf(call).filter(([, { kind }]) => kind === "file");

/** One file with the tensors that came from files, for code that cannot read those. */
export const savedInputs = (files) => ({
  name: "inputs.safetensors",
  pieces: () => [safetensorsFile(new Map(files.map(([name, { tensor }]) => [name, tensor])))],
});

/** The call with each sound's rate as an input of its own, for code that sends its samples. */
export function withRates(call) {
  if (call.kind === "op") return call;
  const inputs = new Map(call.fields.get("inputs"));
  for (const [name, { rate }] of call.fields.get("inputs")) {
    const tensor = { dtype: "int64", shape: [], data: [rate], untyped: true };
    if (rate) inputs.set(`${name}_rate`, { kind: "typed", data: String(rate), tensor });
  }
  return { ...call, fields: new Map(call.fields).set("inputs", inputs) };
}
