// What the writers of code share. The key is never in the code, which reads it from the environment.

import { writeSafetensors } from "./client.js";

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
  pieces: () => writeSafetensors(new Map(files.map(([name, { tensor }]) => [name, tensor]))),
});
