// What every field of the form has: a place in the request, and a place for its error.

import { element, newId } from "./dom.js";

export class Field {
  error = element("p", { id: newId(), className: "error", role: "alert", hidden: true });

  /** Subclasses set `root`, and `control`: what an error marks unless they know better. */
  constructor(pointer) {
    this.pointer = pointer;
  }

  controlFor(_problem) {
    return this.control;
  }

  showError(problem) {
    this.clearError();
    this.marked = this.controlFor(problem);
    this.marked.ariaInvalid = "true";
    this.marked.setAttribute("aria-describedby", this.error.id);
    Object.assign(this.error, { textContent: problem.message, hidden: false });
  }

  clearError() {
    this.marked?.removeAttribute("aria-invalid");
    this.marked?.removeAttribute("aria-describedby");
    this.error.hidden = true;
  }

  focusOn(problem) {
    this.controlFor(problem).focus();
  }
}

/** Tells the page of a change that no control reports by itself. */
export const announceEdit = (node) => node.dispatchEvent(new Event("input", { bubbles: true }));

/** Grows a textarea with its lines, up to a point. */
export function fitRows(textarea) {
  const fit = () => (textarea.rows = textarea.value.split("\n", 8).length);
  textarea.addEventListener("input", fit);
  fit();
  return textarea;
}
