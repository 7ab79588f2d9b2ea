// Tensors that can be added and removed: an op's list, or the named inputs of a program or pipeline.

import { pointerTo } from "./client.js";
import { button, codeBox, element, prose } from "./dom.js";
import { Field, announceEdit } from "./field.js";
import { Problem } from "./problem.js";
import { TensorField } from "./tensor-field.js";

const NEW_VALUES = "[[1, 0],\n [0, 1]]";

export class TensorGroup extends Field {
  members = [];

  /** `drafts` are those of its tensors, each with a `name` if the group is `named`. */
  constructor(name, description, drafts, { named }) {
    super(pointerTo(name));
    Object.assign(this, { name, named });
    this.list = element("div", { oninput: () => this.#placeMembers() });
    this.control = button(named ? "Add an input" : "Add a tensor", () => {
      const { nameBox, values } = this.add(this.#freeName());
      (nameBox ?? values).select();
      (nameBox ?? values).focus();
    });
    const hint = element("span", { className: "hint" }, ...prose(description));
    const footer = element("div", { className: "heading" }, hint, this.control);
    this.root = element(
      "div",
      {},
      this.list,
      element("div", { className: "field" }, footer, this.error),
    );
    for (const draft of drafts) this.add(draft.name, draft);
  }

  get draft() {
    return this.members.map(({ draft, nameBox }) => ({ name: nameBox?.value, ...draft }));
  }

  #freeName() {
    let number = this.members.length + 1;
    while (this.members.some(({ label }) => label === `input${number}`)) number++;
    return `input${number}`;
  }

  add(name, draft = { values: NEW_VALUES }) {
    const member = new TensorField(draft);
    if (this.named) {
      member.nameBox = codeBox("input", {
        className: "name",
        value: name,
        ariaLabel: "Input name",
      });
      member.title.replaceWith(member.nameBox);
    }
    member.remover = button("Remove", () => this.#remove(member));
    member.heading.append(member.remover);
    this.members.push(member);
    this.list.append(member.root);
    announceEdit(this.list);
    return member;
  }

  /** It leaves a line in its place, from which it can be brought back. */
  #remove(member) {
    const undo = button("Undo", () => {
      line.replaceWith(member.root);
      const places = [...this.list.children];
      this.members.push(member);
      this.members.sort((a, b) => places.indexOf(a.root) - places.indexOf(b.root));
      announceEdit(this.list);
      member.remover.focus();
    });
    undo.ariaLabel = `Undo removing ${member.label}`;
    const hint = element("span", { className: "hint" }, `Removed ${member.label}.`);
    const line = element("div", { className: "field heading" }, hint, undo);
    this.members.splice(this.members.indexOf(member), 1);
    member.root.replaceWith(line);
    announceEdit(this.list);
    undo.focus();
  }

  #placeMembers() {
    this.members.forEach((member, index) => {
      const key = this.named ? member.nameBox.value.trim() : index;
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
