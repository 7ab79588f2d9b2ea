// Writes a call that has no files as a JSON request. Numbers go as they were typed.

const ROUTES = { program: "/v1/evaluate", pipeline: "/v1/pipeline" };

export function pathOf({ kind, op, entry }) {
  if (entry) return `/v1/store/${encodeURIComponent(entry)}/evaluate`;
  return ROUTES[kind] ?? `/v1/ops/${encodeURIComponent(op)}`;
}

export function typedText({ dtype, shape, data }) {
  const members = [dtype && `"dtype": "${dtype}"`, shape && `"shape": ${shape}`].filter(Boolean);
  return members.length ? `{${members.join(", ")}, "data": ${data}}` : data;
}

function block(opener, entries, closer, indent) {
  const lines = entries.map((entry) => `\n${indent}  ${entry}`).join(",");
  return entries.length ? `${opener}${lines}\n${indent}${closer}` : opener + closer;
}

export function bodyText(value, indent = "") {
  const inner = (child) => bodyText(child, `${indent}  `);
  if (value instanceof Map) {
    const members = [...value].map(([name, child]) => `${JSON.stringify(name)}: ${inner(child)}`);
    return block("{", members, "}", indent);
  }
  if (Array.isArray(value)) return block("[", value.map(inner), "]", indent);
  return value.kind === "typed" ? typedText(value) : value.text.replaceAll("\n", `\n${indent}`);
}
