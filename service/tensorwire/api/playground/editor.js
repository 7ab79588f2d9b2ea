// CodeMirror, with a note beside each line and a mark at the place of an error.

import { element } from "./dom.js";
import { announceEdit } from "./field.js";
import * as cm from "./vendor/codemirror.js";

const LANGUAGES = { python: cm.pythonLanguage, json: cm.jsonLanguage };
const WORD = /^("[^"]*"|[\p{L}\p{N}_.]+|.?)/u;
const FAULTY_LINE = cm.Decoration.line({ class: "faulty" });
const FAULTY_WORD = cm.Decoration.mark({ tagName: "mark" });

// CodeMirror would put its rules in a <style> element, which the page's policy forbids.
const styles = new CSSStyleSheet();
document.adoptedStyleSheets.push(styles);
cm.StyleModule.mount = (_, modules) =>
  styles.replaceSync(
    [modules]
      .flat()
      .map((each) => each.getRules())
      .join("\n"),
  );

class Note extends cm.GutterMarker {
  constructor({ brief, full }) {
    super();
    Object.assign(this, { brief, full });
  }

  toDOM() {
    return element("span", { className: "line-note", title: this.full }, this.brief);
  }
}

/** The word at a line and column. Columns count characters, as the server's do. */
function wordAt(doc, { line, column }) {
  const { from, text } = doc.line(Math.min(line, doc.lines));
  const before = [...text].slice(0, column - 1).join("").length;
  return { from: from + before, to: from + before + text.slice(before).match(WORD)[0].length };
}

export class Editor {
  #view = null;
  #firstText;
  /** By the number of a line. */
  #notes = new Map();
  #errorPlace = null;
  // Until the caret moves, Tab goes on through the page.
  #isEditing = false;

  constructor(label, text, language) {
    Object.assign(this, { label, language });
    this.#firstText = text;
    this.caretNote = element("span", { className: "caret-note", role: "status" });
    const keys = element("span", { className: "keys" }, "Tab indents. Esc, then Tab, leaves.");
    this.root = element("div", { className: "editor" }, element("p", {}, this.caretNote, keys));
  }

  get view() {
    if (!this.#view) this.mount();
    return this.#view;
  }

  /** CodeMirror is set up only once it is needed, since most forms are never shown. */
  mount() {
    if (this.#view) return;
    this.#view = new cm.EditorView({
      doc: this.#firstText,
      extensions: this.#extensions(),
      dispatchTransactions: (transactions) => this.#apply(transactions),
    });
    // The browser's own event comes before the text has changed.
    this.#view.dom.oninput = (event) => event.stopPropagation();
    this.root.prepend(this.#view.dom);
  }

  #extensions() {
    const whileEditing = (command) => (view) => this.#isEditing && command(view);
    const notes = cm.gutter({
      class: "notes",
      side: "after",
      lineMarker: ({ state }, { from }) => this.#notes.get(state.doc.lineAt(from).number) ?? null,
      lineMarkerChange: () => true,
    });
    return [
      LANGUAGES[this.language],
      cm.syntaxHighlighting(cm.classHighlighter),
      cm.indentUnit.of(this.language === "python" ? "    " : "  "),
      cm.indentOnInput(),
      cm.bracketMatching(),
      cm.history(),
      cm.lineNumbers(),
      this.language === "python" ? notes : [],
      cm.EditorView.lineWrapping,
      cm.EditorView.contentAttributes.of({ "aria-label": this.label }),
      cm.EditorView.decorations.of(({ state }) => this.#errorMarks(state.doc)),
      cm.keymap.of([
        { key: "Tab", run: whileEditing(cm.indentMore), shift: whileEditing(cm.indentLess) },
        // That one runs the request.
        ...cm.defaultKeymap.filter(({ key }) => key !== "Mod-Enter"),
        ...cm.historyKeymap,
      ]),
      cm.EditorView.domEventHandlers({
        blur: () => void (this.#isEditing = false),
        // The page takes dropped files, which CodeMirror would paste as text.
        drop: ({ dataTransfer }) => dataTransfer.files.length > 0,
      }),
    ];
  }

  get text() {
    return this.#view?.state.doc.toString() ?? this.#firstText;
  }

  set text(insert) {
    const changes = { from: 0, to: this.view.state.doc.length, insert };
    // An edit of no kind would be undone together with one that came just before it.
    this.view.dispatch({ changes, userEvent: "input.drop" });
  }

  /** `notes` are `{brief, full}`, by the number of a line. */
  showNotes(notes) {
    this.#notes = new Map([...notes].map(([line, note]) => [line, new Note(note)]));
    this.view.dispatch({});
  }

  /** `place` is `{line, column}`, or null for none. */
  markError(place) {
    if (place === this.#errorPlace) return;
    this.#errorPlace = place;
    this.view.dispatch({});
  }

  select(place) {
    const { from, to } = wordAt(this.view.state.doc, place);
    this.view.dispatch({ selection: { anchor: from, head: to }, scrollIntoView: true });
  }

  #errorMarks(doc) {
    if (!this.#errorPlace) return cm.Decoration.none;
    const { from, to } = wordAt(doc, this.#errorPlace);
    const word = from < to ? [FAULTY_WORD.range(from, to)] : [];
    return cm.Decoration.set([FAULTY_LINE.range(doc.lineAt(from).from), ...word], true);
  }

  #apply(transactions) {
    const edits = transactions.filter(({ docChanged }) => docChanged);
    for (const { changes, startState } of edits) {
      // What was said of the first changed line, or of any after it, may no longer be true.
      changes.iterChangedRanges((from) => {
        const changed = startState.doc.lineAt(from).number;
        this.#notes = new Map([...this.#notes].filter(([line]) => line < changed));
      });
      this.#errorPlace = null;
    }
    this.#isEditing ||= transactions.some(({ docChanged, selection }) => docChanged || selection);
    this.#view.update(transactions);
    this.#showCaretNote();
    if (edits.length) announceEdit(this.root);
  }

  /** The notes beside the lines may be cut short, and a phone has no room for them. */
  #showCaretNote() {
    const { doc, selection } = this.#view.state;
    const line = doc.lineAt(selection.main.head).number;
    const noted = [...this.#notes.keys()].findLast((number) => number <= line);
    const text = noted ? `Line ${noted}: ${this.#notes.get(noted).full}` : "";
    if (this.caretNote.textContent !== text) this.caretNote.textContent = text;
  }
}
