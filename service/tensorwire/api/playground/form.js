// The request's fields for one op or pipeline example.

import { element } from "./dom.js";
import { spacedJson } from "./json.js";
import { JsonField, ParameterField } from "./parameter-fields.js";
import { Problem, isWithin, pointerTo } from "./problem.js";
import { TensorField } from "./tensor-field.js";
import { TensorGroup } from "./tensor-group.js";

export function opForm({ name: op, inputs, parameters, example }) {
  const fields = new Map();
  for (const { name, description, variadic } of inputs) {
    const field = variadic
      ? new TensorGroup(name, description, example[name])
      : new TensorField(example[name], description).place(name, pointerTo(name));
    fields.set(name, field);
  }
  for (const parameter of parameters) {
    fields.set(parameter.name, new ParameterField(parameter, example[parameter.name]));
  }
  return new RequestForm(op, fields);
}

export function pipelineForm({ example: { inputs, steps, outputs } }) {
  const stepsText = `[\n${steps.map((step) => `  ${spacedJson(step)}`).join(",\n")}\n]`;
  const stepsHint = "Each is an op's request, with names in place of tensors.";
  const outputsText = outputs ? spacedJson(outputs) : "";
  const fields = {
    inputs: new TensorGroup("inputs", "Steps refer to inputs by name.", inputs),
    steps: new JsonField("steps", stepsHint, stepsText, { multiline: true }),
    outputs: new JsonField("outputs", "A list of the names to return.", outputsText, {
      placeholder: "the last step",
    }),
  };
  return new RequestForm(null, new Map(Object.entries(fields)));
}

class RequestForm {
  constructor(op, fields) {
    this.op = op;
    this.fields = fields;
    this.root = element("div", {}, ...[...fields.values()].map(({ root }) => root));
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

  /**
   * The `call`, the `problems` that rule it out, and `inputs`: each tensor's label and elements,
   * or null if they cannot be read. The call's tensors carry their elements too, as `tensor`.
   */
  async read() {
    const problems = [];
    const attempt = async (action) => {
      try {
        return await action();
      } catch (error) {
        if (!(error instanceof Problem)) throw error;
        problems.push(error);
        return null;
      }
    };
    const tensors = new Map();
    const readTensor = async (field) => {
      const input = await field.read();
      tensors.set(field, { ...input, tensor: await field.elementsOf(input) });
    };
    const { tensorFields } = this;
    await Promise.all(tensorFields.map((field) => attempt(() => readTensor(field))));

    const fields = new Map();
    for (const [name, field] of this.fields) {
      const value = await attempt(() => {
        if (field instanceof TensorField) return tensors.get(field);
        if (field instanceof TensorGroup)
          return field.combine(field.members.map((member) => tensors.get(member)));
        return field.read();
      });
      if (value) fields.set(name, value);
    }
    const inputs = tensorFields.map((field) => [field.label, tensors.get(field)?.tensor ?? null]);
    return { call: problems.length ? null : { op: this.op, fields }, inputs, problems };
  }
}
