// Tensors that can be added and removed: an op's list, or a pipeline's named inputs.

import { button, codeBox, element, prose } from "./dom.js";
import { Field, announceEdit } from "./field.js";
import { Problem, pointerTo } from "./problem.js";
import { TensorField } from "./tensor-field.js";

const NEW_TENSOR = { dtype: "float32", shape: [2, 2], data: [1, 0, 0, 1] };

export class TensorGroup extends Field {
  members = [];

  /** `examples` is an array for a list, and an object for named tensors. */
  constructor(name, description, examples) {
    super(pointerTo(name));
    this.name = name;
    this.named = !Array.isArray(examples);
    this.list = element("div", { oninput: () => this.#placeMembers() });
    this.control = button("Add a tensor", () => {
      const dtype = this.members.at(-1)?.dtype.value ?? NEW_TENSOR.dtype;
      this.#add(this.#freeName(), { ...NEW_TENSOR, dtype }).values.focus();
      announceEdit(this.list);
    });
    const hint = element("span", { className: "hint" }, ...prose(description));
    const footer = element("div", { className: "heading" }, hint, this.control);
    this.root = element(
      "div",
      {},
      this.list,
      element("div", { className: "field" }, footer, this.error),
    );
    for (const [key, example] of Object.entries(examples)) this.#add(key, example);
    this.#placeMembers();
  }

  #freeName() {
    let number = this.members.length + 1;
    while (this.members.some(({ label }) => label === `input${number}`)) number++;
    return `input${number}`;
  }

  #add(name, example) {
    const member = new TensorField(example);
    if (this.named) {
      member.nameBox = codeBox("input", {
        className: "name",
        value: name,
        ariaLabel: "Input name",
      });
      member.title.replaceWith(member.nameBox);
    }
    member.remover = button("Remove", () => {
      this.members.splice(this.members.indexOf(member), 1);
      member.root.remove();
      this.control.focus();
      announceEdit(this.list);
    });
    member.heading.append(member.remover);
    this.members.push(member);
    this.list.append(member.root);
    return member;
  }

  #placeMembers() {
    this.members.forEach((member, index) => {
      const key = this.named ? member.nameBox.value : index;
      member.place(this.named ? key : `${this.name}[${index}]`, pointerTo(this.name, key));
      member.remover.ariaLabel = `Remove ${member.label}`;
    });
  }

  /** Gathers the members' values, which are in the members' order. */
  combine(values) {
    if (!this.named) return values;
    const byName = new Map();
    this.members.forEach(({ label }, index) => {
      if (byName.has(label)) {
        throw new Problem(`Two inputs are named “${label}”; rename one.`, {
          pointer: this.pointer,
        });
      }
      byName.set(label, values[index]);
    });
    return byName;
  }
}
