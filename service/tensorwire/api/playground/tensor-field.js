// One tensor of the request: typed values, or a file.

import { button, codeBox, element, filePicker, prose, select, showMessage } from "./dom.js";
import { Field, announceEdit, fitRows } from "./field.js";
import { KNOWN_FILES, readFile } from "./file-reader.js";
import { Problem, isWithin } from "./problem.js";
import { DTYPES, factsText } from "./tensor.js";
import { readTyped } from "./typed-tensor.js";

export class TensorField extends Field {
  /** The chosen file: `{name}` while it is read, then also with what `readFile` gave. */
  #file = null;
  #reading = null;
  #typed = {};

  constructor(
    { values, dtype = "", shape = "", file },
    { description = "", required = true } = {},
  ) {
    super("");
    this.required = required;
    this.dtype = select(DTYPES, dtype, "auto");
    this.shape = codeBox("input", { value: shape, placeholder: "auto" });
    const placeholder = required ? "Type or paste numbers" : "optional";
    this.values = fitRows(codeBox("textarea", { value: values, placeholder, wrap: "off" }));
    this.picker = filePicker(KNOWN_FILES, (chosen) => this.useFile(chosen.name, readFile(chosen)));
    this.pick = button("Open a file", () => this.picker.click());
    this.title = element("span", { className: "name" });
    this.heading = element("div", { className: "heading" }, this.title, this.pick);
    this.note = element("p", { className: "note", hidden: true });
    this.summary = element("p", { className: "hint summary", hidden: true });
    this.typing = element(
      "div",
      { className: "typing" },
      this.values,
      element("label", {}, "dtype", this.dtype),
      element("label", {}, "shape", this.shape),
      this.summary,
      this.note,
    );
    this.fileText = element("span");
    this.member = element("select", { oninput: () => this.#showFile() });
    const discard = button("Type instead", () => {
      this.#setFile(null);
      this.values.focus();
    });
    this.fileNote = element("p", { className: "hint summary" });
    const card = [this.fileText, discard, this.member, this.fileNote];
    this.fileCard = element("div", { className: "file" }, ...card);
    this.root = element(
      "div",
      { className: "field", role: "group" },
      this.heading,
      description !== "" && element("p", { className: "hint" }, ...prose(description)),
      this.typing,
      this.fileCard,
      this.picker,
      this.error,
    );
    const failure = `Open ${file} again; a page cannot keep a file when it is reloaded.`;
    this.#setFile(file ? { name: file, failure } : null);
  }

  get draft() {
    const [values, dtype, shape] = [this.values, this.dtype, this.shape].map(({ value }) => value);
    return { values, dtype, shape, file: this.#file?.name };
  }

  /** Lists renumber their tensors, and programs rename them. */
  place(label, pointer) {
    Object.assign(this, { label, pointer });
    this.title.textContent = this.root.ariaLabel = label;
    for (const part of ["values", "dtype", "shape"]) this[part].ariaLabel = `${label} ${part}`;
    this.pick.ariaLabel = `Open a file for ${label}`;
    this.member.ariaLabel = `The file's tensor for ${label}`;
    return this;
  }

  controlFor({ pointer, code }) {
    if (this.#file) return this.pick;
    if (code?.includes("DTYPE")) return this.dtype;
    return isWithin(pointer, `${this.pointer}/shape`) ? this.shape : this.values;
  }

  /** `contents` is what `readFile` gives, or the promise of it. */
  useFile(name, contents) {
    const file = { name };
    this.#setFile(file);
    this.#reading = Promise.resolve(contents).then(({ text, ...rest }) => {
      if (this.#file !== file) return;
      if (text !== undefined) {
        this.values.value = text;
        this.#file = null;
        announceEdit(this.values);
      }
      const keys = [...(Object.assign(file, rest).tensors?.keys() ?? [])];
      this.member.replaceChildren(...keys.map((key) => new Option(key, key)));
      this.member.selectedIndex = Math.max(0, keys.indexOf(this.label));
      this.#showFile();
    });
  }

  #setFile(file) {
    this.#file = file;
    this.#showFile();
    announceEdit(this.root);
  }

  #showFile() {
    this.typing.hidden = this.#file !== null;
    this.fileCard.hidden = this.#file === null;
    if (!this.#file) return;
    const { name, tensors, failure, note = "", rate } = this.#file;
    const withRate = rate
      ? " A program has the rate under this input's name with _rate added."
      : "";
    showMessage(this.fileNote, note + withRate);
    const waiting = failure ? "not usable" : "reading…";
    const state = tensors ? factsText(tensors.get(this.member.value)) : waiting;
    this.fileText.replaceChildren(element("strong", {}, name), state);
    this.member.hidden = !(tensors?.size > 1);
  }

  /** The input as it goes in a call, or null if it is left out. */
  async read(signal) {
    const { label, pointer } = this;
    if (this.#file) await this.#reading;
    if (this.#file) {
      const { name, file, format, rate, tensors, failure } = this.#file;
      if (!tensors) throw new Problem(failure ?? `${name} is still being read.`, { pointer });
      const key = this.member.value;
      const [lone, tensor] = [tensors.size === 1, tensors.get(key)];
      return { kind: "file", name, file, format, rate, key, lone, tensor };
    }
    const { draft } = this;
    if (!this.required && draft.values.trim() === "") return null;
    const texts = JSON.stringify(draft);
    this.note.hidden = this.summary.hidden = true;
    if (this.#typed.texts !== texts) {
      this.#typed = { texts, input: await readTyped(draft, label, pointer, signal) };
    }
    const { input } = this.#typed;
    showMessage(this.summary, input.summary);
    showMessage(this.note, input.note);
    return input;
  }
}
