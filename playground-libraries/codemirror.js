export { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
export { indentLess, indentMore } from "@codemirror/commands";
export { jsonLanguage } from "@codemirror/lang-json";
export { pythonLanguage } from "@codemirror/lang-python";
export { bracketMatching, indentOnInput, indentUnit } from "@codemirror/language";
export { syntaxHighlighting } from "@codemirror/language";
export {
  Decoration,
  EditorView,
  GutterMarker,
  gutter,
  keymap,
  lineNumbers,
} from "@codemirror/view";
export { classHighlighter } from "@lezer/highlight";
export { StyleModule } from "style-mod";
