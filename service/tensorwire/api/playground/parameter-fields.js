// The one-line fields. `read` gives a JSON node, or null for "left out".

import { pointerTo } from "./client.js";
import { codeBox, element, newId, prose, select } from "./dom.js";
import { Field } from "./field.js";
import { parseJson, spacedJson, stringNode } from "./json.js";
import { DTYPES } from "./tensor.js";
import { listOf, parseValues } from "./values.js";

function layOut(field, name, description) {
  field.control.id = newId();
  return element(
    "div",
    { className: "field parameter" },
    element("label", { className: "name", htmlFor: field.control.id }, name),
    field.control,
    element("p", { className: "hint" }, ...prose(description)),
    field.error,
  );
}

/** A value as its control holds it. */
export function parameterDraft({ type, default: usual = null }, value) {
  if (type === "boolean") return value ?? usual;
  if (value === undefined) return "";
  return typeof value === "string" ? value : spacedJson(value);
}

function newControl(parameter, draft) {
  const { name, type, required, choices, default: usual = null } = parameter;
  if (type === "boolean") return element("input", { type: "checkbox", checked: draft });
  if (choices || name === "dtype") {
    return select(choices ?? DTYPES, draft || (usual ?? ""), !required && !usual && "auto");
  }
  const unset = usual === null ? "optional" : parameterDraft(parameter, usual);
  return codeBox("input", { value: draft, placeholder: required ? "required" : unset });
}

export class ParameterField extends Field {
  constructor(parameter, draft) {
    super(pointerTo(parameter.name));
    this.parameter = parameter;
    this.control = newControl(parameter, draft);
    this.root = layOut(this, parameter.name, parameter.description);
  }

  get draft() {
    return this.parameter.type === "boolean" ? this.control.checked : this.control.value;
  }

  read() {
    const { type, default: usual } = this.parameter;
    if (type === "boolean") return this.draft === usual ? null : parseJson(String(this.draft));
    const text = this.draft.trim();
    if (text === "" || text === usual) return null;
    if (type === "string") return stringNode(text);
    const { pointer } = this;
    return parseJson(type === "array" ? listOf(text, pointer) : parseValues(text, pointer).text);
  }
}

/** The names to return: `a, b`, or a JSON list for names that hold such marks themselves. */
export class OutputsField extends Field {
  constructor(draft, placeholder) {
    super("/outputs");
    this.control = codeBox("input", { value: draft, placeholder });
    this.root = layOut(this, "outputs", "");
    this.root.classList.add("outputs");
  }

  get draft() {
    return this.control.value;
  }

  read() {
    const text = this.draft.trim();
    if (text.startsWith('["')) return parseJson(text, this.pointer);
    const names = text.match(/[^\s,"'()[\]]+/g);
    return names && parseJson(spacedJson(names));
  }
}
