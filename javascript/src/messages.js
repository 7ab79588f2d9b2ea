// What the client sends and how it reads the answers, with no I/O.

/** @import { Plan, PlanOptions, Tensors, UpdateOptions } from "../index.js" */
/** @import { Operand } from "./tensors.js" */
/**
 * `path` includes the query. `writes` marks a request that is not safe to repeat. `read` must
 * copy what it keeps, since the body's memory is used again.
 * @template Result
 * @typedef {{method: string, path: string, pieces?: (Uint8Array | Blob | string)[],
 *   headers?: Record<string, string>, writes?: boolean,
 *   read: (body: Uint8Array) => Result}} Message
 */

import { extensionOf, form } from "./bodies.js";
import { kindOf, sizeOf } from "./dtypes.js";
import { pointerTo, refusal } from "./errors.js";
import { jsonText, objectText, operandText } from "./json.js";
import { readWithMetadata, writeSafetensors } from "./safetensors.js";
import { toOperand } from "./tensors.js";

const TENSOR_LIST = "tensors";
// A plan may need the elements of an input this small, since it can be a size or a shape.
const PLANNED_ELEMENTS = 64;
const BINARY = { "content-type": "application/octet-stream" };
const JSON_TYPE = { "content-type": "application/json" };

/** @type {(body: Uint8Array) => any} */
export const readJson = (body) => JSON.parse(new TextDecoder().decode(body));

/** @type {(name: unknown, pointer: string) => string} */
export function pathPart(name, pointer) {
  // A URL would read these as steps up its path.
  if (typeof name !== "string" || /^\.{0,2}$/.test(name)) {
    throw refusal("INVALID_REQUEST", pointer, " must be a name");
  }
  return encodeURIComponent(name);
}

/** @type {(named: any, pointer: string) => [string, any][]} */
function entriesOf(named, pointer) {
  if (kindOf(named) === "Object") return Object.entries(named);
  throw refusal("INVALID_REQUEST", pointer, ` must be an object of names, not ${kindOf(named)}`);
}

/** @type {WeakMap<Tensors, string[]>} */
const printed = new WeakMap();

/**
 * They are no property of the outputs, since a tensor could have any name.
 * @param {Tensors} outputs
 */
export const messagesOf = (outputs) => printed.get(outputs) ?? [];

/** @type {(body: Uint8Array) => {tensors: Tensors, metadata: Record<string, string>}} */
export function readOutputs(body) {
  const file = readWithMetadata(body);
  if (file.metadata.messages) printed.set(file.tensors, JSON.parse(file.metadata.messages));
  return file;
}

/** @type {(value: unknown, pointer: string) => Operand | Blob} */
const operandOrFile = (value, pointer) =>
  value instanceof Blob ? value : toOperand(value, pointer);

/** @type {(named: unknown, pointer: string) => Map<string, Operand | Blob>} */
export const operandsOf = (named, pointer) =>
  new Map(
    entriesOf(named, pointer).map(([name, value]) => [
      name,
      operandOrFile(value, pointer + pointerTo(name)),
    ]),
  );

/** @type {(name: string, file: Blob) => {name: string, fileName: string, pieces: Blob[]}} */
function filePart(name, file) {
  if (/["\\\r\n]/.test(name)) {
    throw refusal("INVALID_REQUEST", pointerTo("inputs", name), " cannot name a file");
  }
  return { name: `inputs.${name}`, fileName: `file${extensionOf(file)}`, pieces: [file] };
}

/**
 * One safetensors file, in a form if there are other files too.
 * @type {(path: string, inputs: Map<string, Operand | Blob>,
 *   texts: Record<string, string | undefined>) => Message<Tensors>}
 */
export function binaryMessage(path, inputs, texts) {
  /** @type {Map<string, Operand>} */
  const operands = new Map();
  const files = [];
  for (const [name, input] of inputs) {
    if (input instanceof Blob) files.push(filePart(name, input));
    else operands.set(name, input);
  }
  const untyped = [...operands.keys()].filter((name) => operands.get(name)?.untyped).join("\n");
  // The reply has the format of the first file.
  const body = files.length
    ? form([{ name: "inputs", pieces: writeSafetensors(operands, { untyped }) }, ...files], texts)
    : { pieces: writeSafetensors(operands, { ...texts, untyped }), headers: BINARY };
  return { method: "POST", path, ...body, read: (reply) => readOutputs(reply).tensors };
}

/**
 * Text goes in the query. The rest goes as tensors, which serve as parameters too.
 * @type {(op: string, fields: unknown) => Message<Tensors>}
 */
export function runMessage(op, fields) {
  const operands = new Map();
  const query = new URLSearchParams();
  for (const [name, value] of entriesOf(fields, "/fields")) {
    if (typeof value === "string") query.set(name, value);
    else if (name === TENSOR_LIST && Array.isArray(value)) {
      for (const [index, item] of value.entries()) {
        operands.set(`${name}.${index}`, operandOrFile(item, pointerTo(name, index)));
      }
    } else if (value != null) operands.set(name, operandOrFile(value, pointerTo(name)));
  }
  const path = `/v1/ops/${pathPart(op, "/op")}/binary${String(query) && `?${query}`}`;
  return binaryMessage(path, operands, {});
}

/** @type {(program: unknown) => string} */
export function programText(program) {
  if (typeof program === "string") return program;
  throw refusal("INVALID_REQUEST", "/program", ` must be a string, not ${kindOf(program)}`);
}

/**
 * Left undefined, it stays out of the metadata.
 * @type {(names: unknown, pointer: string) => string | undefined}
 */
export function namesText(names, pointer) {
  if (names == null) return undefined;
  if (Array.isArray(names) && names.every((name) => typeof name === "string")) return names.join();
  throw refusal("INVALID_REQUEST", pointer, " must be an array of names");
}

/** @type {(seed: unknown) => string | undefined} */
function seedText(seed) {
  if (seed == null) return undefined;
  if (typeof seed === "bigint" || Number.isSafeInteger(seed)) return String(seed);
  throw refusal("INVALID_REQUEST", "/seed", " must be a safe integer or a BigInt");
}

/**
 * With no program, an entry's own runs.
 * @type {(path: string, program: string | undefined, inputs: unknown, options: UpdateOptions) =>
 *   Message<Tensors>}
 */
export const programMessage = (path, program, inputs, { outputs, save, seed }) =>
  binaryMessage(path, operandsOf(inputs, "/inputs"), {
    program,
    outputs: namesText(outputs, "/outputs"),
    save: namesText(save, "/save"),
    seed: seedText(seed),
  });

/** @type {(inputs: unknown, steps: unknown, outputs: unknown) => Message<Tensors>} */
export function pipelineMessage(inputs, steps, outputs) {
  const pipeline = objectText([
    ["steps", typeof steps === "string" ? steps : jsonText(steps, "/steps")],
    ["outputs", jsonText(outputs, "/outputs")],
  ]);
  return binaryMessage("/v1/pipeline/binary", operandsOf(inputs, "/inputs"), { pipeline });
}

/** @type {(inputs: unknown) => string} */
export const exampleText = (inputs) =>
  objectText(
    entriesOf(inputs, "/example").map(([name, input]) => [
      name,
      operandText(toOperand(input, pointerTo("example", name))),
    ]),
  );

/** @type {(input: any, pointer: string) => string} */
function plannedText(input, pointer) {
  if (kindOf(input) === "Object" && input.data === undefined) return jsonText(input, pointer);
  const operand = toOperand(input, pointer);
  const { dtype, shape, untyped } = operand;
  const needsData = untyped || sizeOf(shape) <= PLANNED_ELEMENTS;
  return needsData ? operandText(operand) : JSON.stringify({ dtype, shape });
}

/** @type {(recipe: unknown, inputs: unknown, options: PlanOptions) => Message<Plan>} */
export function planMessage(recipe, inputs, { outputs, entry, explain }) {
  const kind = typeof recipe === "string" ? "program" : "steps";
  /** @type {[string, string][]} */
  const planned = entriesOf(inputs, "/inputs").map(([name, input]) => [
    name,
    plannedText(input, pointerTo("inputs", name)),
  ]);
  const body = objectText([
    [kind, jsonText(recipe, pointerTo(kind))],
    ["entry", jsonText(entry, "/entry")],
    ["explain", jsonText(explain, "/explain")],
    ["inputs", objectText(planned)],
    ["outputs", jsonText(outputs, "/outputs")],
  ]);
  return { method: "POST", path: "/v1/plan", pieces: [body], headers: JSON_TYPE, read: readJson };
}
