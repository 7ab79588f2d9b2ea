// One tensor of the request: typed values, or a .npy file.

import { echo } from "./api.js";
import { decodeFile } from "./decoder.js";
import { button, codeBox, element, prose, select } from "./dom.js";
import { Field, announceEdit, fitRows } from "./field.js";
import { parseJson, parseList } from "./json.js";
import { Problem, isWithin } from "./problem.js";
import { DTYPES, asPairs, listText, nestedText } from "./tensor.js";

export class TensorField extends Field {
  /** The chosen file: `{name}` while it is read, then with its contents or its `failure`. */
  #file = null;
  #reading = null;
  #echoed = {};

  constructor({ dtype, shape, data }, description = "") {
    super("");
    const texts = data.flat(Infinity).map((value) => JSON.stringify(value));
    this.dtype = select(DTYPES, dtype);
    this.shape = codeBox("input", { placeholder: "from values" });
    const nested = nestedText(texts, asPairs({ dtype, shape }).shape);
    this.values = fitRows(codeBox("textarea", { value: nested, wrap: "off" }));
    this.picker = element("input", { type: "file", accept: ".npy", hidden: true });
    this.picker.oninput = (event) => {
      event.stopPropagation();
      if (this.picker.files.length) this.useFile(this.picker.files[0]);
      // Otherwise choosing the same file again, once it is mended, would go unnoticed.
      this.picker.value = "";
    };
    this.pick = button("Drop or open .npy", () => this.picker.click());
    this.title = element("span", { className: "name" });
    this.heading = element("div", { className: "heading" }, this.title, this.pick);
    this.typing = element(
      "div",
      { className: "typing" },
      this.values,
      element("label", {}, "dtype", this.dtype),
      element("label", {}, "shape", this.shape),
    );
    this.fileText = element("span");
    this.discard = button("Type instead", () => {
      this.#setFile(null);
      this.values.focus();
    });
    this.fileCard = element(
      "div",
      { className: "file", hidden: true },
      this.fileText,
      this.discard,
    );
    this.root = element(
      "div",
      { className: "field tensor-field", role: "group" },
      this.heading,
      description !== "" && element("p", { className: "hint" }, ...prose(description)),
      this.typing,
      this.fileCard,
      this.picker,
      this.error,
    );
  }

  /** Lists renumber their tensors, and pipelines rename them. */
  place(label, pointer) {
    Object.assign(this, { label, pointer });
    this.title.textContent = this.root.ariaLabel = label;
    for (const part of ["values", "dtype", "shape"]) this[part].ariaLabel = `${label} ${part}`;
    this.pick.ariaLabel = `Drop or open .npy for ${label}`;
    return this;
  }

  controlFor({ pointer, code }) {
    if (this.#file) return this.pick;
    if (code?.includes("DTYPE")) return this.dtype;
    return isWithin(pointer, `${this.pointer}/shape`) ? this.shape : this.values;
  }

  useFile(chosen) {
    const file = { name: chosen.name };
    this.#reading = decodeFile(chosen)
      .catch((error) => ({ failure: `${file.name} ${error.message}.` }))
      .then((contents) => {
        Object.assign(file, contents);
        this.#describeFile();
      });
    this.#setFile(file);
  }

  #setFile(file) {
    this.#file = file;
    this.typing.hidden = file !== null;
    this.fileCard.hidden = file === null;
    this.#describeFile();
    announceEdit(this.root);
  }

  #describeFile() {
    if (!this.#file) return;
    const { name, tensor, failure } = this.#file;
    const waiting = failure ? "not usable" : "reading…";
    const state = tensor ? `${tensor.dtype} ${listText(tensor.shape)}` : waiting;
    this.fileText.replaceChildren(element("strong", {}, name), state);
  }

  /** The tensor as it goes in a call. */
  async read() {
    const { pointer } = this;
    if (this.#file) {
      const file = this.#file;
      await this.#reading;
      if (file.failure) throw new Problem(file.failure, { pointer });
      return { kind: "file", ...file };
    }
    const data = parseJson(this.values.value, pointer);
    if (data.kind === "object") {
      throw new Problem("Only the values go here, such as [[1, 2], [3, 4]].", { pointer });
    }
    const shape = this.shape.value.trim() ? parseList(this.shape.value, `${pointer}/shape`) : null;
    return { kind: "typed", dtype: this.dtype.value, shape, data };
  }

  /** The elements of what `read` gave. */
  async elementsOf(input) {
    if (input.kind === "file") return input.tensor;
    const key = [input.dtype, input.shape?.text, input.data.text].join("|");
    if (this.#echoed.key === key) return this.#echoed.tensor;
    try {
      this.#echoed = { key, tensor: await echo(input) };
      return this.#echoed.tensor;
    } catch (problem) {
      // The echo knows every tensor as x.
      problem.message = problem.message.replace(/(?<=^|data of )x\b/, () => this.label);
      problem.pointer &&= this.pointer + problem.pointer.slice("/x".length);
      throw problem;
    }
  }
}
