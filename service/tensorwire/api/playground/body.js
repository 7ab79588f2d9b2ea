// Writes a call as a request.
//
// A call is `{op, fields}`; `op` is null for a pipeline. `fields` is a Map, whose values are Maps,
// arrays, nodes of typed JSON, or tensors: `{kind: "typed", dtype, shape, data}` with nodes, and
// `{kind: "file", name, tensor, base64}`.

import { listText } from "./tensor.js";

export const pathOf = ({ op }) => (op ? `/v1/ops/${encodeURIComponent(op)}` : "/v1/pipeline");

function block(opener, entries, closer, indent) {
  const lines = entries.flatMap((parts, index) => [index ? ",\n" : "\n", `${indent}  `, ...parts]);
  return [opener, ...lines, `\n${indent}${closer}`];
}

function partsOf(value, indent) {
  const inner = (child) => partsOf(child, `${indent}  `);
  if (value instanceof Map) {
    const members = [...value].map(([name, child]) => [
      JSON.stringify(name),
      ": ",
      ...inner(child),
    ]);
    return block("{", members, "}", indent);
  }
  if (Array.isArray(value)) return block("[", value.map(inner), "]", indent);
  if (value.kind === "file") {
    const { dtype, shape } = value.tensor;
    return [`{"dtype": "${dtype}", "shape": ${listText(shape)}, "base64": "`, value.base64, '"}'];
  }
  if (value.kind === "typed") {
    const shape = value.shape ? `"shape": ${value.shape.text}, ` : "";
    const data = value.data.text.replace(/\n */g, " ");
    return [`{"dtype": "${value.dtype}", ${shape}"data": ${data}}`];
  }
  return [value.text.replaceAll("\n", `\n${indent}`)];
}

/** Numbers go as they were typed: only the server converts them. */
export const bodyOf = (fields) => new Blob(partsOf(fields, ""), { type: "application/json" });
