// One typed element, in the spellings of JSON, Python, NumPy and spreadsheets.

export const WORD = /[^\s,;()[\]]+/y;
const DECIMAL = /^(?=\.?\d)(0|[1-9]\d*)?(\.\d*)?(e[+-]?\d+)?$/;
const NAMED = new Map([
  ["true", "true"],
  ["false", "false"],
  ["nan", "NaN"],
  ["inf", "Infinity"],
  ["infinity", "Infinity"],
  ["∞", "Infinity"],
]);

/** JSON's text for it, or null if it is no element. */
export function elementText(word) {
  const plain = word
    .toLowerCase()
    .replaceAll("−", "-")
    .replace(/^(["'])(.*)\1$/, "$2");
  const [, sign, body] = plain.match(/^(?:\+|(-))?(?:(?:np|numpy|math)\.(?=[a-z]))?(.*)$/s);
  const named = NAMED.get(body);
  if (named) return sign && named !== "NaN" ? (named === "Infinity" ? "-Infinity" : null) : named;
  const decimal = body.match(DECIMAL);
  if (!decimal || !Number.isFinite(Number(body))) return null;
  const [, whole = "0", fraction = "", exponent = ""] = decimal;
  // As an integer, -0 would lose its sign.
  if (sign && body === "0") return "-0.0";
  return `${sign ?? ""}${whole}${fraction === "." ? ".0" : fraction}${exponent}`;
}

/** Why a word is no element, and what to write instead. */
export function explainWord(word) {
  const shown = `“${word.slice(0, 24)}”`;
  if (word === "" || word === ",") return "a value is missing here; add it, or remove the comma";
  if (word === ";") return "put each row in square brackets of its own, in place of “;”";
  if ("])".includes(word)) return `this ${shown} has no partner; remove it`;
  if (word === "..." || word === "…") {
    return "the printout leaves out values at “...”; print it in full, or open a .npy file";
  }
  if (word.startsWith("{")) return "only the values go here, such as [[1, 2], [3, 4]]";
  if (/[\d.]j$/.test(word))
    return "write a complex number as [real, imaginary], and choose its dtype";
  if (/^-?0\d/.test(word))
    return `${shown} starts with 0; remove that, or the separator of thousands`;
  if (DECIMAL.test(word.replace(/^[+-]/, ""))) return `${shown} is too large for any float`;
  return `${shown} is not a number; write one such as 2, -0.5, 1e-3, NaN or true`;
}
