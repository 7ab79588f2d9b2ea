// The request's fields for one program, op or pipeline.
//
// A draft is what the fields hold, by name, as plain data from which the form can be made again.

import { pointerTo } from "./client.js";
import { readFile } from "./file-reader.js";
import { variableFor } from "./names.js";
import { OutputsField, ParameterField } from "./parameter-fields.js";
import { asProblem, isWithin } from "./problem.js";
import { ProgramField, StepsField } from "./recipe-fields.js";
import { TensorField } from "./tensor-field.js";
import { TensorGroup } from "./tensor-group.js";

export function opForm({ name: op, inputs, parameters }, draft) {
  const fields = new Map();
  for (const input of inputs) {
    const { name, description, variadic } = input;
    const field = variadic
      ? new TensorGroup(name, description, draft[name], { named: false })
      : new TensorField(draft[name], input).place(name, pointerTo(name));
    fields.set(name, field);
  }
  for (const each of parameters) fields.set(each.name, new ParameterField(each, draft[each.name]));
  return new RequestForm("op", op, fields);
}

const namedInputs = (drafts) =>
  new TensorGroup("inputs", "Or drop a file, to add its tensors.", drafts, { named: true });

/** `entry` is the name of a stored one whose tensors are in scope. */
export function programForm({ program, inputs, outputs = "" }, entry = undefined) {
  const fields = {
    program: new ProgramField(program),
    inputs: namedInputs(inputs),
    outputs: new OutputsField(outputs, "those of the last line"),
  };
  return new RequestForm("program", null, new Map(Object.entries(fields)), entry);
}

export function pipelineForm({ steps, inputs, outputs = "" }) {
  const fields = {
    inputs: namedInputs(inputs),
    steps: new StepsField(steps),
    outputs: new OutputsField(outputs, "the last step"),
  };
  return new RequestForm("pipeline", null, new Map(Object.entries(fields)));
}

class RequestForm {
  constructor(kind, op, fields, entry) {
    Object.assign(this, { kind, op, fields, entry });
    const roots = [...fields.values()].map(({ root }) => root);
    /** The editor and `outputs` have the page's full width, and the rest a column. */
    this.columnRoots = kind === "op" ? roots : [fields.get("inputs").root];
    this.wideRoots = roots.filter((root) => !this.columnRoots.includes(root));
  }

  get editor() {
    return (this.fields.get("program") ?? this.fields.get("steps"))?.editor;
  }

  get draft() {
    return Object.fromEntries([...this.fields].map(([name, { draft }]) => [name, draft]));
  }

  /** Members come before their group, so the first field around a pointer is the nearest. */
  get #allFields() {
    return [...this.fields.values()].flatMap((field) => [...(field.members ?? []), field]);
  }

  get tensorFields() {
    return this.#allFields.filter((field) => field instanceof TensorField);
  }

  fieldAt(pointer) {
    return this.#allFields.find((field) => isWithin(pointer, field.pointer));
  }

  clearErrors() {
    for (const field of this.#allFields) field.clearError();
  }

  /** Each tensor in a file goes to the input of its name. If none does, it goes to `fallback`. */
  async openFile(file, fallback) {
    if (this.kind === "program" && /\.py$/i.test(file.name)) {
      this.editor.text = await file.text();
      return;
    }
    const contents = await readFile(file, { asColumns: this.kind !== "op" });
    const hasOwnNames = contents.tensors && !["npy", "media"].includes(contents.format);
    const stem = file.name.replace(/\.\w+$/, "");
    const isTaken = this.tensorFields.some(({ label }) => label === stem);
    const names = hasOwnNames ? contents.tensors.keys() : [isTaken ? stem : variableFor(stem)];
    const fieldFor = (name) =>
      this.tensorFields.find(({ label }) => label === name) ?? this.fields.get("inputs")?.add(name);
    const found = [...names].map(fieldFor).filter(Boolean);
    for (const field of found.length ? found : [fallback]) field?.useFile(file.name, contents);
  }

  /**
   * The `call`, the `problems` that rule it out, and `inputs`: each tensor's label and elements,
   * or null if they cannot be read.
   */
  async read(signal) {
    const problems = [];
    const attempt = (action) =>
      Promise.try(action).catch((error) => void problems.push(asProblem(error)));
    const { tensorFields } = this;
    const read = await Promise.all(tensorFields.map((field) => attempt(() => field.read(signal))));
    const inputOf = (field) => read[tensorFields.indexOf(field)];

    const fields = new Map();
    for (const [name, field] of this.fields) {
      const value = await attempt(() => {
        if (field instanceof TensorField) return inputOf(field);
        if (field instanceof TensorGroup) return field.combine(field.members.map(inputOf));
        return field.read();
      });
      if (value) fields.set(name, value);
    }
    const inputs = tensorFields
      .filter((field) => inputOf(field) !== null)
      .map((field) => [field.label, inputOf(field)?.tensor ?? null]);
    const { kind, op, entry } = this;
    const call = problems.length ? null : { kind, op, entry, fields };
    return { call, inputs, problems };
  }
}
