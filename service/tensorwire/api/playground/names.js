// How a program writes a tensor's name.

const KEYWORDS = new Set(
  `False None True and as assert async await break class continue def del elif else except finally
  for from global if import in is lambda nonlocal not or pass raise return try while with
  yield`.split(/\s+/),
);
const MOST_LISTED = 8;

const isName = (word) => /^[\p{XID_Start}_]\p{XID_Continue}*$/u.test(word) && !KEYWORDS.has(word);

/** `fc.weight` is written as it is, and `layer.0.weight` as an item of `tensors`. */
export const spelling = (name) =>
  name.split(".").every(isName) ? name : `tensors[${JSON.stringify(name)}]`;

/** The nearest name that a program can write as it is. */
export function variableFor(name) {
  const word = name.replace(/\P{XID_Continue}/gu, "_");
  return isName(word) ? word : `_${word}`;
}

export function listed(names) {
  const more = names.length > MOST_LISTED ? ` and ${names.length - MOST_LISTED} more` : "";
  return names.slice(0, MOST_LISTED).join(", ") + more;
}
