// A text box with line numbers, a note beside each line, and a mark at the place of an error.
//
// The box lies over an unseen copy of its text. That copy has a row for each line, which wraps as
// the line does, and so carries the number, the note and the mark to the right height.

import { codeBox, element } from "./dom.js";
import { placeOf } from "./problem.js";

/** A line's text in three parts: before a column, the word there, and the rest. */
function splitAt(line, column) {
  const before = [...line].slice(0, column - 1).join("");
  const [, word, rest] = line.slice(before.length).match(/^("[^"]*"|[\p{L}\p{N}_.]+|.?)(.*)$/su);
  return [before, word, rest];
}

export class Editor {
  #lines = [];
  /** By the number of a line: `{brief, full}`. */
  #notes = new Map();
  #errorPlace = null;

  constructor(label, text) {
    this.box = codeBox("textarea", { value: text, ariaLabel: label });
    this.box.setAttribute("autocorrect", "off");
    this.rows = element("div", { className: "rows", ariaHidden: "true" });
    this.caretNote = element("p", { className: "caret-note", role: "status" });
    const sheet = element("div", { className: "sheet" }, this.rows, this.box);
    const scroller = element("div", { className: "scroller" }, sheet);
    this.root = element("div", { className: "editor" }, scroller, this.caretNote);
    this.box.oninput = () => this.#edited();
    this.box.onkeydown = (event) => this.#keepIndent(event);
    this.box.addEventListener("selectionchange", () => this.#showCaretNote());
    this.#edited();
  }

  showNotes(notes) {
    this.#notes = notes;
    this.#draw();
  }

  /** `place` is `{line, column}`, or null for none. */
  markError(place) {
    if (place === this.#errorPlace) return;
    this.#errorPlace = place;
    this.#draw();
  }

  select({ line, column }) {
    const [before, word] = splitAt(this.#lines[line - 1] ?? "", column);
    const start = [...this.#lines.slice(0, line - 1), before].join("\n").length;
    this.box.setSelectionRange(start, start + word.length);
    this.rows.children[line - 1]?.scrollIntoView({ block: "nearest" });
  }

  /** What was said of the first changed line, or of any after it, may no longer be true. */
  #edited() {
    const lines = this.box.value.split("\n");
    const unchanged = [...lines, null].findIndex((line, index) => line !== this.#lines[index]);
    this.#notes = new Map([...this.#notes].filter(([number]) => number <= unchanged));
    this.#lines = lines;
    this.#errorPlace = null;
    this.#draw();
  }

  #draw() {
    const rows = this.#lines.map((line, index) => {
      const faulty = this.#errorPlace?.line === index + 1;
      const [before, word, rest] = faulty ? splitAt(line, this.#errorPlace.column) : [line];
      const { brief = "", full = "" } = this.#notes.get(index + 1) ?? {};
      const marked = faulty ? [element("mark", {}, word), rest] : [];
      return element(
        "div",
        { className: faulty ? "row faulty" : "row" },
        element("span", { className: "number" }, String(index + 1)),
        element("span", { className: "copy" }, before, ...marked),
        element("span", { className: "line-note", title: full }, brief),
      );
    });
    this.rows.replaceChildren(...rows);
    this.#showCaretNote();
  }

  /** The notes beside the lines may be cut short, and a phone has no room for them. */
  #showCaretNote() {
    const { line } = placeOf(this.box.value, this.box.selectionStart);
    const noted = [...this.#notes.keys()].findLast((number) => number <= line);
    const text = noted ? `Line ${noted}: ${this.#notes.get(noted).full}` : "";
    if (this.caretNote.textContent !== text) this.caretNote.textContent = text;
  }

  /** Tab is left to move the focus, so a new line starts where the next statement would. */
  #keepIndent(event) {
    if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
    const line = this.box.value.slice(0, this.box.selectionStart).split("\n").at(-1);
    const indent = line.match(/^[ \t]*/)[0] + (/^[^#]*:\s*$/.test(line) ? "    " : "");
    // Unlike setting the value, this keeps the browser's undo.
    if (indent && document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault();
  }
}
