// One stored entry: its tensors, its programs, and what can be done to it.

import { request, service } from "./api.js";
import { bodyText } from "./body.js";
import { sizeOf } from "./client.js";
import { button, element, showMessage } from "./dom.js";
import { entryPath, fetchHistory } from "./entries.js";
import { saveFile } from "./export.js";
import { listed, spelling } from "./names.js";
import { asProblem } from "./problem.js";
import { withRates } from "./snippets.js";
import { asPairs, factsText, listText, literalTexts } from "./tensor.js";

const MOST_TENSORS = 8;
// An example may have 1 MiB, and an element takes two characters or more.
const MOST_EXAMPLE_ELEMENTS = 2 ** 19;
const OUTRUN = "The entry has changed meanwhile, so nothing was done. This is how it is now.";

/** The inputs, with the elements of those from files written out. */
function exampleOf(inputs) {
  const example = new Map();
  for (const [name, input] of inputs) {
    const { dtype, shape } = input.tensor;
    if (sizeOf(shape) > MOST_EXAMPLE_ELEMENTS) {
      throw new Error(`${name} is too large for an example; use a smaller one, or save with none.`);
    }
    const data = () => listText(literalTexts(asPairs(input.tensor)));
    const written = () => ({ kind: "typed", dtype, shape: listText(shape), data: data() });
    example.set(name, input.kind === "typed" ? input : written());
  }
  return example;
}

export class EntryDetails {
  /** The description that is on show, and so the one that a click means. */
  #entry = null;
  #readCall;
  #onChange;

  constructor(name, readCall, onChange) {
    this.name = name;
    this.#readCall = readCall;
    this.#onChange = onChange;
    this.tensors = element("div", { className: "tensor-list" });
    this.history = element("div", { className: "history" });
    this.status = element("p", { className: "hint", role: "status", hidden: true });
    this.withExample = element("input", { type: "checkbox", checked: true });
    this.confirm = element(
      "div",
      { hidden: true },
      this.#button("Delete it", () => this.#delete(), { className: "quiet danger" }),
      this.#button("Keep it", () => ""),
    );
    const saving = element(
      "div",
      { className: "saving" },
      this.#button("Save the open program", () => this.#save(), { className: "" }),
      element("label", { className: "hint" }, this.withExample, "with its inputs as the example"),
    );
    const actions = element(
      "div",
      {},
      this.#button("Download", () => this.#download()),
      button("Delete", () => this.#askToDelete()),
    );
    const parts = [this.tensors, saving, this.history, actions, this.status, this.confirm];
    this.root = element("div", { className: "entry", role: "group", ariaLabel: name }, ...parts);
  }

  /** `action` gives what to say once it is done. */
  #button(text, action, properties) {
    const act = async () => {
      this.confirm.hidden = true;
      showMessage(this.status, "Working…");
      try {
        showMessage(this.status, await action());
      } catch (error) {
        const isOutrun = error.code === "VERSION_MISMATCH";
        if (isOutrun) await this.load();
        showMessage(this.status, isOutrun ? OUTRUN : asProblem(error).message);
      }
    };
    return button(text, act, properties);
  }

  async load() {
    // The question was about the entry as it was.
    if (!this.confirm.hidden) this.status.hidden = this.confirm.hidden = true;
    try {
      const entry = await service().store.describe(this.name);
      const { programs } = JSON.parse(await fetchHistory(this.name));
      this.#entry = entry;
      this.#showTensors(Object.entries(entry.tensors));
      this.history.replaceChildren(...programs.map((each) => this.#programRow(each)));
    } catch (error) {
      showMessage(this.status, asProblem(error).message);
    }
  }

  #showTensors(tensors) {
    const line = ([name, tensor]) =>
      element("p", {}, spelling(name), element("span", { className: "facts" }, factsText(tensor)));
    const more = tensors.length - MOST_TENSORS;
    this.tensors.replaceChildren(
      ...tensors.slice(0, MOST_TENSORS).map(line),
      more > 0 ? element("p", { className: "hint" }, `and ${more} more`) : "",
    );
  }

  #programRow({ number, program, time }) {
    const when = new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
    const summary = element(
      "summary",
      {},
      `Program ${number} `,
      element("span", { className: "hint" }, when),
    );
    const rollBack = async () => {
      const saved = await this.#putProgram(new Map([["number", { text: String(number) }]]));
      return `Program ${number} is in use again, as program ${saved}.`;
    };
    return element(
      "div",
      { className: "heading" },
      element("details", {}, summary, element("pre", {}, program)),
      number === this.#entry.program_number
        ? element("span", { className: "hint in-use" }, "in use")
        : this.#button("Roll back", rollBack, { ariaLabel: `Roll back to program ${number}` }),
    );
  }

  /** Gives the program's number. */
  async #putProgram(fields) {
    fields.set("if_number", { text: String(this.#entry?.program_number ?? 0) });
    const message = { method: "PUT", path: entryPath(this.name, "program"), writes: true };
    const reply = await request({ ...message, pieces: [bodyText(fields)] });
    await this.#onChange();
    return JSON.parse(await reply.text()).program_number;
  }

  async #save() {
    const { kind, fields } = withRates(await this.#readCall());
    if (kind !== "program") throw new Error("Only a program can be saved; open one first.");
    const saved = new Map([["program", fields.get("program")]]);
    const { checked } = this.withExample;
    if (checked) saved.set("example", exampleOf(fields.get("inputs")));
    const number = await this.#putProgram(saved).catch((error) => {
      if (error.context?.example) error.detail = `Not saved, as its example fails. ${error.detail}`;
      throw error;
    });
    return `Saved as program ${number}${checked ? ", with its example" : ""}.`;
  }

  async #download() {
    const message = { method: "GET", path: entryPath(this.name, "binary") };
    saveFile(`${this.name}.safetensors`, [await request(message, { timeoutMs: Infinity })]);
    return "";
  }

  #askToDelete() {
    const { tensors, program } = this.#entry ?? {};
    const lost = tensors ? `, with ${listed(Object.keys(tensors))}` : "";
    showMessage(
      this.status,
      `Delete ${this.name} for good${lost}${program ? " and its programs" : ""}?`,
    );
    this.confirm.hidden = false;
  }

  async #delete() {
    await service().store.delete(this.name, { ifMatch: this.#entry?.version });
    await this.#onChange();
    return "";
  }
}
