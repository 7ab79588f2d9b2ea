// The choices that the server offers: worked jobs, ops and pipelines.

import { service } from "./api.js";
import { Choice } from "./choice.js";
import { opForm, pipelineForm, programForm } from "./form.js";
import { readReply } from "./in-worker.js";
import { parseJson, spacedJson } from "./json.js";
import { safetensorsFile } from "./pack.js";
import { parameterDraft } from "./parameter-fields.js";
import { asPairs, literalTexts, nestedText } from "./tensor.js";

const BLANK = { name: "blank", program: "x @ x.T\n", inputs: '{"x": [[1, 2], [3, 4]]}' };
// Values of these dtypes are left to speak for themselves, so that whatever is typed is exact.
const UNSTATED_DTYPES = ["bool", "int32", "int64", "float32", "float64"];

function tensorDraft({ dtype, shape, data }) {
  const texts = data.flat(Infinity).map((value) => String(value));
  const values = nestedText(texts, asPairs({ dtype, shape }).shape);
  return { values, dtype: UNSTATED_DTYPES.includes(dtype) ? "" : dtype };
}

function opChoice(op) {
  const { name, summary, example: given } = op;
  const example = {};
  for (const { name, variadic } of op.inputs) {
    if (variadic) example[name] = given[name].map(tensorDraft);
    else example[name] = given[name] ? tensorDraft(given[name]) : { values: "" };
  }
  for (const each of op.parameters) example[each.name] = parameterDraft(each, given[each.name]);
  const newForm = (draft) => opForm(op, draft);
  return new Choice({ id: name, kind: "op", name, summary, example, newForm });
}

/** `outputs` starts empty, so that a step which is added gives the result. */
function pipelineChoice({ name, summary, example: { inputs, steps } }) {
  const example = {
    inputs: Object.entries(inputs).map(([name, tensor]) => ({ name, ...tensorDraft(tensor) })),
    steps: `[\n${steps.map((step) => `  ${spacedJson(step)}`).join(",\n")}\n]`,
  };
  const id = `pipeline/${name}`;
  return new Choice({ id, kind: "pipeline", name, summary, example, newForm: pipelineForm });
}

/** The drafts of the inputs in a node of JSON, as a request has them. */
export function inputDrafts({ members }) {
  const drafts = [...members].map(async ([name, node]) => {
    const part = (key) => node.members?.get(key)?.text;
    const [dtype, shape] = [JSON.parse(part("dtype") ?? '""') ?? "", part("shape")];
    const written = part("base64")
      ? await decoded(JSON.parse(node.text))
      : (part("data") ?? node.text);
    const values = dtype === "string" ? written : written.replace(/\],\s*\[/g, "],\n [");
    return { name, values, dtype, shape: shape === "null" ? "" : shape };
  });
  return Promise.all(drafts);
}

/** The values of a tensor in base64, as text. */
async function decoded({ dtype, shape, base64 }) {
  const bytes = new Blob([Uint8Array.fromBase64(base64)]);
  const { tensors } = await readReply(safetensorsFile(new Map([["x", { dtype, shape, bytes }]])));
  const pairs = asPairs(tensors.get("x"));
  return nestedText(literalTexts(pairs), pairs.shape);
}

async function programChoice({ name, program, inputs }) {
  const drafts = await inputDrafts(parseJson(inputs));
  const example = { program: program.trimEnd(), inputs: drafts };
  return new Choice({
    id: `program/${name}`,
    kind: "program",
    name,
    example,
    newForm: programForm,
  });
}

export async function fetchChoices() {
  const fetchPrograms = async () => (await fetch("static/programs.json")).json();
  const [{ ops, pipelines }, programs] = await Promise.all([service().catalog(), fetchPrograms()]);
  return [
    ...(await Promise.all([BLANK, ...programs].map(programChoice))),
    ...ops.map(opChoice),
    ...pipelines.map(pipelineChoice),
  ];
}
