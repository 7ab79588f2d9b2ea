// The fields that are edited as code: a program, and a pipeline's steps.

import { planLines } from "./api.js";
import { pointerTo } from "./client.js";
import { element } from "./dom.js";
import { Editor } from "./editor.js";
import { Field } from "./field.js";
import { nodeAt, parseJson, stringNode } from "./json.js";
import { asProblem, placeOf } from "./problem.js";
import { factsText } from "./tensor.js";

// A plan lacks the elements of large inputs, and may meet a busy server. Only these errors are
// sure to be a run's as well.
const SURE_CODES = ["INVALID_PROGRAM", "SHAPE_MISMATCH", "DTYPE_MISMATCH", "INVALID_AXIS"];

class RecipeField extends Field {
  constructor(name, draft, language) {
    super(pointerTo(name));
    this.editor = new Editor(name, draft, language);
    this.root = element("div", { className: `recipe ${name}` }, this.editor.root, this.error);
  }

  get control() {
    return this.editor.view.contentDOM;
  }

  get draft() {
    return this.editor.text;
  }

  placeOf(problem) {
    return problem.place;
  }

  showError(problem) {
    super.showError(problem);
    this.editor.markError(this.placeOf(problem));
  }

  clearError() {
    super.clearError();
    this.editor.markError(null);
  }

  focusOn(problem) {
    this.editor.view.focus();
    const place = this.placeOf(problem);
    if (place) this.editor.select(place);
  }
}

function noteOf(tensors) {
  const named = Object.entries(tensors);
  const full = named.map(([name, tensor]) => `${name} ${factsText(tensor)}`).join(" · ");
  return { full, brief: named.map(([, tensor]) => factsText(tensor)).join(" · ") };
}

export class ProgramField extends RecipeField {
  constructor(draft) {
    super("program", draft, "python");
  }

  read() {
    return stringNode(this.draft);
  }

  /** Notes each line's dtype and shape, as far as the first error. Gives that error, or null. */
  async plan(call, signal) {
    let [lines, problem] = [{}, null];
    try {
      if (call) lines = await planLines(call, signal);
    } catch (error) {
      problem = asProblem(error);
      const soundLines = (problem.place?.line ?? 1) - 1;
      // They may end in the middle of a statement, and then there is nothing to note.
      if (soundLines) lines = await planLines(call, signal, soundLines).catch(() => ({}));
    }
    if (signal.aborted) return null;
    const notes = Object.entries(lines).map(([line, tensors]) => [Number(line), noteOf(tensors)]);
    this.editor.showNotes(new Map(notes));
    return problem && (problem.unanswered || SURE_CODES.includes(problem.code)) ? problem : null;
  }
}

export class StepsField extends RecipeField {
  #node = null;

  constructor(draft) {
    super("steps", draft, "json");
  }

  read() {
    this.#node = null;
    return (this.#node = parseJson(this.draft, this.pointer));
  }

  placeOf({ place, pointer }) {
    if (place || !this.#node || pointer === this.pointer) return place;
    return placeOf(this.draft, nodeAt(this.#node, pointer.slice(this.pointer.length)).start);
  }
}
