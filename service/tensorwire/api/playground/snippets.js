// A call as code to paste elsewhere. The key is never in it: the code reads it from the environment.

import { SERVICE_URL } from "./address.js";
import { pathOf } from "./body.js";
import { asPairs, exactText, isFloat, listText, nestedText } from "./tensor.js";

export const BODY_FILE = "request.json";
const KEY_VARIABLE = "TENSORWIRE_API_KEY";
const PYTHON_WORDS = {
  true: "True",
  false: "False",
  null: "None",
  NaN: "np.nan",
  Infinity: "np.inf",
  "-Infinity": "-np.inf",
};

const lines = (...all) => all.filter((line) => line !== false).join("\n");
const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const templateQuoted = (text) => `\`${text.replace(/[\\`]|\$(?=\{)/g, "\\$&")}\``;
// JSON's escapes mean the same in Python and JavaScript.
const quoted = JSON.stringify;

/** `body` is the request's text, or null if it is so long that it belongs in a file. */
export function curl(call, { body, keyed }) {
  return lines(
    `curl ${shellQuoted(SERVICE_URL + pathOf(call))} \\`,
    keyed && `  -H "Authorization: Bearer $${KEY_VARIABLE}" \\`,
    body ? `  -d ${shellQuoted(body)}` : `  --data-binary @${BODY_FILE} -o reply.json`,
  );
}

export function javascript(call, { body, keyed }) {
  return lines(
    !body && 'import { readFile, writeFile } from "node:fs/promises";\n',
    "// The JSON stays text both ways: a JavaScript number cannot hold every 64-bit integer.",
    `const body = ${body ? templateQuoted(body) : `await readFile("${BODY_FILE}")`};`,
    `const response = await fetch(${quoted(SERVICE_URL + pathOf(call))}, {`,
    '  method: "POST",',
    keyed && `  headers: { Authorization: \`Bearer \${process.env.${KEY_VARIABLE}}\` },`,
    "  body,",
    "});",
    "if (!response.ok) throw new Error(await response.text());",
    body ? "console.log(await response.text());" : 'await writeFile("reply.json", response.body);',
  );
}

/** Written from the elements that the server read: NumPy would round some typed text otherwise. */
function pythonArray({ dtype, shape, values }, indent, imports) {
  if (dtype === "bfloat16") imports.add("ml_dtypes");
  const type = dtype === "bfloat16" ? "ml_dtypes.bfloat16" : `np.${dtype}`;
  if (values.length === 0) return `np.zeros(${listText(shape)}, ${type})`;
  const texts = Array.from(values, (value) => {
    const text = exactText(dtype, value);
    return PYTHON_WORDS[text] ?? (isFloat(dtype) && /^-?\d+$/.test(text) ? `${text}.0` : text);
  });
  const rows = nestedText(texts, shape, indent.length + 4);
  const oneLine = rows.replace(/\n */g, " ");
  if (oneLine.length <= 56) return `np.array(${oneLine}, ${type})`;
  return `np.array(\n${indent}    ${rows},\n${indent}    ${type},\n${indent})`;
}

function pythonTensor(tensor, indent, imports) {
  const pairs = asPairs(tensor);
  const array = pythonArray(pairs, indent, imports);
  return pairs === tensor ? array : `${array}.view(np.${tensor.dtype})[..., 0]`;
}

function pythonValue(value, indent, imports) {
  const inner = (child) => pythonValue(child, `${indent}    `, imports);
  const pairs = (members) =>
    [...members].map(([name, child]) => `${quoted(name)}: ${inner(child)}`);
  const block = (items) => `\n${items.map((item) => `${indent}    ${item},\n`).join("")}${indent}`;
  if (value instanceof Map) return `{${block(pairs(value))}}`;
  if (Array.isArray(value)) return `[${block(value.map(inner))}]`;
  switch (value.kind) {
    case "file":
      return `np.load(${quoted(value.name)})`;
    case "typed":
      return pythonTensor(value.tensor, indent, imports);
    case "object":
      return `{${pairs(value.members).join(", ")}}`;
    case "list": {
      const items = value.items.map(inner);
      return value.items[0]?.kind === "object" ? `[${block(items)}]` : listText(items);
    }
    case "string":
      return quoted(JSON.parse(value.text));
    default:
      return PYTHON_WORDS[value.text] ?? value.text;
  }
}

export function python({ op, fields }, { keyed }) {
  const indent = " ".repeat(8);
  const imports = new Set();
  const keywords = [...fields].map(
    ([name, value]) => `${indent}${name}=${pythonValue(value, indent, imports)},`,
  );
  const key = keyed ? `, api_key=os.environ["${KEY_VARIABLE}"]` : "";
  return lines(
    keyed && "import os\n",
    ...[...imports].map((name) => `import ${name}`),
    "import numpy as np",
    "from tensorwire.client import Client\n",
    `with Client(${quoted(SERVICE_URL)}${key}) as service:`,
    op ? `    result = service.run(\n${indent}${quoted(op)},` : "    result = service.pipeline(",
    ...keywords,
    "    )",
    "print(result)",
  );
}
