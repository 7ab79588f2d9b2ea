// Previews and runs the form that is on show.

import { send } from "./api.js";
import { CodePanel } from "./code-panel.js";
import { byId } from "./dom.js";
import { Gallery } from "./gallery.js";
import { asProblem } from "./problem.js";
import { clearResult, showFailure, showResult, showState } from "./result-panel.js";

const TYPING_PAUSE_MS = 300;

export class Runner {
  form = null;
  #inputs = new Gallery(byId("inputs"));
  #code = new CodePanel(() => this.#catchUp());
  #previewTimer = null;
  #latestPreview = null;
  // Aborted when the request changes, so that a slow answer to an older one is never shown.
  #current = new AbortController();

  open(form) {
    this.form = form;
    byId("recipe").replaceChildren(...form.wideRoots);
    byId("fields").replaceChildren(...form.columnRoots);
    form.editor?.mount();
    this.#inputs.clear();
    clearResult();
    this.run();
  }

  edited() {
    this.#supersede();
    showState("outdated");
    this.#previewTimer = setTimeout(() => this.#preview(), TYPING_PAUSE_MS);
  }

  /** The call as the form now has it. */
  async readCall() {
    const { call, problems } = await this.form.read(new AbortController().signal);
    if (!call) throw problems[0];
    return call;
  }

  cancel() {
    this.#supersede();
    showState("cancelled");
  }

  /** A run that was `asked` for leads the user to its outcome; any other leaves them be. */
  async run({ asked = false } = {}) {
    const signal = this.#supersede();
    showState("running");
    try {
      const { call, problems } = await this.#preview(signal, { running: true });
      if (signal.aborted) return;
      if (!call && !asked && problems[0].pointer) return showState("incomplete");
      if (!call) throw problems[0];
      const reply = await send(call, signal);
      if (signal.aborted) return;
      showResult(reply);
      if (asked) this.#revealResult();
    } catch (error) {
      if (!signal.aborted) this.#fail(asProblem(error), asked);
    }
  }

  #fail(problem, asked) {
    showFailure(problem);
    const field = this.form.fieldAt(problem.pointer);
    field?.showError(problem);
    if (!asked) return;
    if (field) field.focusOn(problem);
    else if (problem.code === "UNAUTHORIZED") byId("key").focus();
    else this.#revealResult();
  }

  /** If its top is in sight, the page stays put, so as not to take the editor away. */
  #revealResult() {
    const { top } = byId("result-side").getBoundingClientRect();
    if (top < 0 || top > innerHeight * 0.8)
      byId("result-side").scrollIntoView({ block: "nearest" });
  }

  #supersede() {
    clearTimeout(this.#previewTimer);
    this.#previewTimer = null;
    this.#current.abort();
    this.#current = new AbortController();
    return this.#current.signal;
  }

  async #catchUp() {
    if (this.#previewTimer !== null) this.#preview();
    await this.#latestPreview;
  }

  /** Shows the inputs, errors, shapes and code of the form as it stands, and gives what it read. */
  #preview(signal = this.#supersede(), { running = false } = {}) {
    const { form } = this;
    const mark = (problem) => {
      form.fieldAt(problem.pointer)?.showError(problem);
      if (problem.unanswered) showFailure(problem);
    };
    return (this.#latestPreview = form.read(signal).then((reading) => {
      if (signal.aborted) return reading;
      form.clearErrors();
      reading.problems.forEach(mark);
      this.#inputs.show(reading.inputs);
      this.#code.show(reading.call);
      // A run finds the same errors, and is the better judge, since it has all the data.
      const planned = form.fields.get("program")?.plan(reading.call, signal);
      planned?.then((problem) => problem && !running && mark(problem));
      return reading;
    }));
  }
}
