// Builds elements. Strings only ever become text nodes, so nothing typed can turn into markup.

export const byId = (id) => document.getElementById(id);

/** Children that are null or false are left out. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

let idCount = 0;
export const newId = () => `element-${++idCount}`;

/** The second half of a double click would land on whatever the first brought under the pointer. */
export function onSingleClick(node, action) {
  node.onclick = ({ detail }) => detail <= 1 && action();
  return node;
}

export function button(text, action, properties = {}) {
  const made = element("button", { type: "button", className: "quiet", ...properties }, text);
  return onSingleClick(made, action);
}

/** `noneLabel` adds a first choice, whose value is empty. */
export function select(choices, value, noneLabel = null) {
  const made = element("select", {}, ...choices.map((choice) => new Option(choice)));
  if (noneLabel) made.prepend(new Option(noneLabel, ""));
  made.value = value;
  return made;
}

export function radioGroup(root, labels, onChoose) {
  const radios = labels.map((label, index) => {
    const properties = { type: "radio", name: root.id, checked: index === 0 };
    const radio = element("input", { ...properties, onchange: () => onChoose(label) });
    return element("label", {}, radio, label);
  });
  root.replaceChildren(...radios);
}

/** A hidden input, for a button to click. */
export function filePicker(accept, onPick) {
  const picker = element("input", { type: "file", accept, hidden: true });
  picker.oninput = (event) => {
    event.stopPropagation();
    if (picker.files.length) onPick(picker.files[0]);
    // Otherwise choosing the same file again, once it is mended, would go unnoticed.
    picker.value = "";
  };
  return picker;
}

/** With no text, the node is hidden. */
export const showMessage = (node, text) =>
  Object.assign(node, { textContent: text, hidden: !text });

/** An input or textarea that phones and spell checkers leave alone. */
export function codeBox(tag, properties) {
  const plain = { spellcheck: false, autocapitalize: "off", autocomplete: "off" };
  return element(tag, { ...plain, ...properties });
}

/** The server's descriptions mark code with backticks. */
export function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part));
}

const UNITS = ["B", "kB", "MB", "GB", "TB"];

export function sizeText(bytes) {
  const step = Math.floor((String(bytes).length - 1) / 3);
  return `${Number((bytes / 1000 ** step).toPrecision(3))} ${UNITS[step]}`;
}
