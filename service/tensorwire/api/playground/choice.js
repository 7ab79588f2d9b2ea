// Something to start from, and the user's edits of it, which last as long as the browser's tab.

import { recall, remember } from "./memory.js";

export class Choice {
  #form = null;
  #formBeforeReset = null;
  #exampleText = null;

  /** `id` goes in the address. `newForm` takes a draft, such as `example`. */
  constructor({ id, kind, name, summary = "", example, newForm }) {
    Object.assign(this, { id, kind, name, summary, example, newForm });
  }

  /** The server may have been upgraded since, so the example fills in any new field. */
  #formFrom(memoryKey) {
    return this.newForm({ ...this.example, ...JSON.parse(recall(memoryKey) ?? "{}") });
  }

  get form() {
    return (this.#form ??= this.#formFrom(`draft ${this.id}`));
  }

  get isEdited() {
    this.#exampleText ??= JSON.stringify(this.newForm(this.example).draft);
    return JSON.stringify(this.form.draft) !== this.#exampleText;
  }

  get canUndoReset() {
    return !this.isEdited && Boolean(this.#formBeforeReset ?? recall(`reset ${this.id}`));
  }

  /** False if the browser has no room for it. */
  save() {
    return remember(`draft ${this.id}`, this.isEdited ? JSON.stringify(this.form.draft) : null);
  }

  edit(draft) {
    this.#form = this.newForm(draft);
    this.save();
  }

  reset() {
    this.#formBeforeReset = this.form;
    this.edit(this.example);
    remember(`reset ${this.id}`, JSON.stringify(this.#formBeforeReset.draft));
  }

  undoReset() {
    this.#form = this.#formBeforeReset ?? this.#formFrom(`reset ${this.id}`);
    this.#formBeforeReset = null;
    remember(`reset ${this.id}`, null);
    this.save();
  }
}
