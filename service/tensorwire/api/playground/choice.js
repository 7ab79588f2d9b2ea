// Something to start from, and the user's edits of it, which last as long as the browser's tab.

import { recall, remember } from "./memory.js";

export class Choice {
  #form = null;
  /** The forms that were reset, the latest last. */
  #setAside = null;
  #exampleText = null;

  /** `id` goes in the address. `newForm` takes a draft, such as `example`. */
  constructor({ id, kind, name, summary = "", example, newForm }) {
    Object.assign(this, { id, kind, name, summary, example, newForm });
  }

  /** The server may have been upgraded since, so the example fills in any new field. */
  #formFrom(draft) {
    return this.newForm({ ...this.example, ...draft });
  }

  get form() {
    return (this.#form ??= this.#formFrom(JSON.parse(recall(`draft ${this.id}`) ?? "{}")));
  }

  get #earlierForms() {
    const drafts = () => JSON.parse(recall(`set aside ${this.id}`) ?? "[]");
    return (this.#setAside ??= drafts().map((draft) => this.#formFrom(draft)));
  }

  get isEdited() {
    this.#exampleText ??= JSON.stringify(this.newForm(this.example).draft);
    return JSON.stringify(this.form.draft) !== this.#exampleText;
  }

  get canUndoReset() {
    return this.#earlierForms.length > 0;
  }

  /** False if the browser has no room for it. */
  save() {
    return remember(`draft ${this.id}`, this.isEdited ? JSON.stringify(this.form.draft) : null);
  }

  edit(draft) {
    this.#form = this.newForm(draft);
    this.save();
  }

  #saveEarlierForms() {
    remember(`set aside ${this.id}`, JSON.stringify(this.#earlierForms.map(({ draft }) => draft)));
  }

  reset() {
    this.#earlierForms.push(this.form);
    this.edit(this.example);
    this.#saveEarlierForms();
  }

  /** What was typed since the reset is set aside in its turn, so that nothing is lost. */
  undoReset() {
    if (this.isEdited) this.#earlierForms.unshift(this.form);
    this.#form = this.#earlierForms.pop();
    this.save();
    this.#saveEarlierForms();
  }
}
