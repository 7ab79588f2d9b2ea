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

export function button(text, onclick, properties = {}) {
  return element("button", { type: "button", className: "quiet", onclick, ...properties }, text);
}

export function select(choices, value) {
  const made = element("select", {}, ...choices.map((choice) => new Option(choice)));
  made.value = value;
  return made;
}

/** An input or textarea that phones and spell checkers leave alone. */
export function codeBox(tag, properties) {
  const plain = { spellcheck: false, autocapitalize: "off", autocomplete: "off" };
  return element(tag, { ...plain, ...properties });
}

/** The server's descriptions mark code with backticks. */
export function prose(text) {
  return text.split("`").map((part, index) => (index % 2 ? element("code", {}, part) : part));
}
