// A call as code for the JavaScript client.

import { SERVICE_URL } from "./address.js";
import { KEY_VARIABLE, filesOf, lines, quoted, savedInputs, withRates } from "./snippets.js";
import { asPairs, exactText, listText, nestedText } from "./tensor.js";

const templateQuoted = (text) => `\`${text.replace(/[\\`]|\$(?=\{)/g, "\\$&")}\``;
const exactInteger = (text) =>
  /^-?\d+$/.test(text) && !Number.isSafeInteger(Number(text)) ? `${text}n` : text;

function keyText(name) {
  if (name === "__proto__") return `[${quoted(name)}]`;
  return /^[a-z_]\w*$/i.test(name) ? name : quoted(name);
}

function tensorText(tensor) {
  const { dtype, shape, data, untyped } = tensor;
  const pairs = asPairs(tensor);
  const texts = Array.from(data, (value) => exactInteger(exactText(pairs.dtype, value)));
  const list = nestedText(texts, pairs.shape).replace(/\n */g, " ");
  // JavaScript cannot tell 2.0 from 2.
  const speaksForItself = dtype !== "float64" || !data.every(Number.isInteger);
  if (untyped && speaksForItself && data.length) return list;
  const typing = `dtype: "${dtype}"${untyped ? ", untyped: true" : ""}`;
  return `{ ${typing}, shape: ${listText(shape)}, data: ${data.length ? list : "[]"} }`;
}

function valueText(value, files, indent = "") {
  const inner = (child) => valueText(child, files, `${indent}  `);
  const block = (items) => `\n${items.map((item) => `${indent}  ${item},\n`).join("")}${indent}`;
  if (value instanceof Map) {
    return `{${block([...value].map(([name, child]) => `${keyText(name)}: ${inner(child)}`))}}`;
  }
  if (Array.isArray(value)) return `[${block(value.map(inner))}]`;
  if (value.kind === "file") return `saved[${quoted(files.find(([, file]) => file === value)[0])}]`;
  if (value.kind === "typed") return tensorText(value.tensor);
  return value.items ? listText(value.items.map(inner)) : exactInteger(value.text);
}

function callText(call, files) {
  const { kind, op, entry, fields } = withRates(call);
  if (kind === "op") return `run(${quoted(op)}, ${valueText(fields, files)})`;
  const inputs = valueText(fields.get("inputs"), files);
  const outputs = fields.has("outputs") ? `outputs: ${fields.get("outputs").text}` : "";
  if (entry)
    return `store.evaluate(${quoted(entry)}, ${inputs}, { program${outputs && `, ${outputs}`} })`;
  const options = outputs && `, { ${outputs} }`;
  return kind === "program"
    ? `evaluate(program, ${inputs}${options})`
    : `pipeline(${inputs}, steps${options})`;
}

export function javascript(call, keyed) {
  const files = filesOf(call);
  const attachment = files.length > 0 && savedInputs(files);
  const [program, steps] = [call.fields.get("program"), call.fields.get("steps")];
  const key = keyed ? `, { apiKey: process.env.${KEY_VARIABLE} }` : "";
  const text = lines(
    attachment && 'import { readFile } from "node:fs/promises";',
    `import { Tensorwire${attachment ? ", readSafetensors" : ""} } from "tensorwire";\n`,
    call.kind === "program" && `const program = ${templateQuoted(JSON.parse(program.text))};\n`,
    call.kind === "pipeline" && `const steps = ${templateQuoted(steps.text)};\n`,
    attachment && `const saved = readSafetensors(await readFile("${attachment.name}"));`,
    `const service = new Tensorwire(${quoted(SERVICE_URL)}${key});`,
    `const result = await service.${callText(call, files)};`,
    "console.log(result);",
  );
  return { text, attachment: attachment || null };
}
