// A call as code for the Python client.

import { SERVICE_URL } from "./address.js";
import { KEY_VARIABLE, filesOf, lines, quoted, savedInputs, withRates } from "./snippets.js";
import { asPairs, listText, literalTexts, nestedText } from "./tensor.js";

const PYTHON_WORDS = {
  true: "True",
  false: "False",
  null: "None",
  NaN: "np.nan",
  Infinity: "np.inf",
  "-Infinity": "-np.inf",
};

const FILE_READERS = {
  npy: ({ name }) => `np.load(${quoted(name)})`,
  npz: ({ name, key }) => `np.load(${quoted(name)})[${quoted(key)}]`,
  safetensors: ({ name, key }) => `safetensors.numpy.load_file(${quoted(name)})[${quoted(key)}]`,
};

/** Written from the elements that the server read: NumPy would round some typed text otherwise. */
function pythonArray(tensor, indent, imports) {
  const { dtype, shape, data, untyped } = tensor;
  if (dtype === "bfloat16") imports.add("ml_dtypes");
  const type = { bfloat16: "ml_dtypes.bfloat16", string: "str" }[dtype] ?? `np.${dtype}`;
  if (data.length === 0) return `np.zeros(${listText(shape)}, ${type})`;
  const texts = literalTexts(tensor).map((text) => PYTHON_WORDS[text] ?? text);
  const rows = nestedText(texts, shape, indent.length + 4);
  const oneLine = rows.replace(/\n */g, " ");
  if (untyped) return oneLine;
  if (oneLine.length <= 56) return `np.array(${oneLine}, ${type})`;
  return `np.array(\n${indent}    ${rows},\n${indent}    ${type},\n${indent})`;
}

function pythonTensor(tensor, indent, imports) {
  const pairs = asPairs(tensor);
  const array = pythonArray(pairs, indent, imports);
  return pairs === tensor ? array : `${array}.view(np.${tensor.dtype})[..., 0]`;
}

/** `saved` are the inputs, with their names, that are read from the page's own file. */
function pythonValue(value, indent, imports, saved) {
  const inner = (child) => pythonValue(child, `${indent}    `, imports, saved);
  const pairs = (members) =>
    [...members].map(([name, child]) => `${quoted(name)}: ${inner(child)}`);
  const block = (items) => `\n${items.map((item) => `${indent}    ${item},\n`).join("")}${indent}`;
  if (value instanceof Map) return `{${block(pairs(value))}}`;
  if (Array.isArray(value)) return `[${block(value.map(inner))}]`;
  switch (value.kind) {
    case "file":
      if (value.tensor.dtype === "string") return pythonTensor(value.tensor, indent, imports);
      if (!(value.format in FILE_READERS)) {
        return `saved[${quoted(saved.find(([, file]) => file === value)[0])}]`;
      }
      if (value.format === "safetensors") imports.add("ml_dtypes").add("safetensors.numpy");
      return FILE_READERS[value.format](value);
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

/** On several lines if triple quotes can hold it as it is. */
const programText = (text) => (/'''|[\\\r]|'$/.test(text) ? quoted(text) : `'''\\\n${text}\n'''`);

export function python(call, keyed) {
  const { kind, op, entry, fields } = withRates(call);
  const saved = filesOf(call).filter(([, { format }]) => !(format in FILE_READERS));
  const attachment = saved.length ? savedInputs(saved) : null;
  const indent = " ".repeat(8);
  const imports = new Set(attachment ? ["safetensors.numpy"] : []);
  const keywords = [...fields].map(([name, value]) =>
    name === "program"
      ? "program=program"
      : `${name}=${pythonValue(value, indent, imports, saved)}`,
  );
  const method = entry ? "store.evaluate" : ({ op: "run", program: "evaluate" }[kind] ?? kind);
  const first = op ?? entry;
  const key = keyed ? `, api_key=os.environ["${KEY_VARIABLE}"]` : "";
  const text = lines(
    keyed && "import os\n",
    ...[...imports].map((name) => `import ${name}`),
    "import numpy as np",
    "from tensorwire.client import Client\n",
    attachment !== null && `saved = safetensors.numpy.load_file(${quoted(attachment.name)})`,
    kind === "program" && `program = ${programText(JSON.parse(fields.get("program").text))}\n`,
    `with Client(${quoted(SERVICE_URL)}${key}) as service:`,
    `    result = service.${method}(`,
    ...[...(first ? [quoted(first)] : []), ...keywords].map((argument) => `${indent}${argument},`),
    "    )",
    "print(result)",
  );
  return { text, attachment };
}
