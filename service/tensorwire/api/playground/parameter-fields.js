// The fields that are not tensors. `read` gives a JSON node, or null for "left out".

import { codeBox, element, newId, prose, select } from "./dom.js";
import { Field, fitRows } from "./field.js";
import { nodeAt, parseJson, parseList, spacedJson, stringNode } from "./json.js";
import { pointerTo } from "./problem.js";
import { DTYPES } from "./tensor.js";

function layOut(field, name, description, className) {
  field.control.id = newId();
  return element(
    "div",
    { className: `field ${className}` },
    element("label", { className: "name", htmlFor: field.control.id }, name),
    field.control,
    element("p", { className: "hint" }, ...prose(description)),
    field.error,
  );
}

function newControl({ name, type, required, choices, default: usual = null }, value) {
  if (type === "boolean") return element("input", { type: "checkbox", checked: value ?? usual });
  if (choices || name === "dtype") return select(choices ?? DTYPES, value ?? usual);
  const written = (shown) => (type === "string" ? shown : spacedJson(shown));
  return codeBox("input", {
    value: value === undefined ? "" : written(value),
    placeholder: required ? "required" : usual === null ? "optional" : written(usual),
  });
}

export class ParameterField extends Field {
  constructor(parameter, value) {
    super(pointerTo(parameter.name));
    this.parameter = parameter;
    this.control = newControl(parameter, value);
    this.root = layOut(this, parameter.name, parameter.description, "parameter");
  }

  read() {
    const { type, default: usual } = this.parameter;
    const { checked, value } = this.control;
    if (type === "boolean") return checked === usual ? null : parseJson(String(checked));
    const text = value.trim();
    if (text === "" || text === usual) return null;
    if (type === "string") return stringNode(text);
    if (type === "array") return parseList(text, this.pointer);
    // As a parameter, "-0" would be read as an integer, which has no sign.
    return parseJson(type === "number" && text === "-0" ? "-0.0" : text, this.pointer);
  }
}

/** JSON that is typed whole: a pipeline's steps or outputs. */
export class JsonField extends Field {
  constructor(name, description, text, { multiline = false, placeholder = "" } = {}) {
    super(pointerTo(name));
    const box = codeBox(multiline ? "textarea" : "input", { value: text, placeholder });
    this.control = multiline ? fitRows(box) : box;
    this.root = layOut(this, name, description, multiline ? "steps" : "parameter");
  }

  read() {
    const { value } = this.control;
    this.node = null;
    if (value.trim() !== "") this.node = parseJson(value, this.pointer);
    return this.node;
  }

  focusOn(problem) {
    super.focusOn(problem);
    const { pointer } = problem;
    if (!this.node || pointer === this.pointer) return;
    const { start, text } = nodeAt(this.node, pointer.slice(this.pointer.length));
    this.control.setSelectionRange(start, start + text.length);
  }
}
