// Ways to keep a tensor: as text on the clipboard, or as a file.

import { button, element } from "./dom.js";
import { npyFile, safetensorsFile } from "./pack.js";
import { asPairs, literalTexts, nestedText } from "./tensor.js";

// More than this, as text, would freeze the page.
const MOST_TEXT_ELEMENTS = 1_000_000;

async function copyText(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Browsers keep that from pages on plain HTTP, localhost apart.
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  addEventListener("copy", fill, { once: true });
  if (!document.execCommand("copy")) throw new Error("The browser refused to copy.");
}

/** Copies, and says in `status` whether that worked. */
export async function copyAndSay(text, status) {
  status.textContent = await copyText(text).then(
    () => "Copied",
    () => "The browser refused to copy",
  );
}

export function saveFile(name, pieces) {
  const href = URL.createObjectURL(new Blob(pieces, { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

function csvText(tensor) {
  const quoted = (text) => `"${text.replaceAll('"', '""')}"`;
  const texts = tensor.dtype === "string" ? tensor.data.map(quoted) : literalTexts(tensor);
  const columns = tensor.shape[1] ?? 1;
  return texts.map((text, index) => text + ((index + 1) % columns ? "," : "\n")).join("");
}

/** The buttons for one result. */
export function exportBar(label, tensor) {
  const pairs = asPairs(tensor);
  const status = element("span", { className: "hint", role: "status" });
  const action = (text, onclick) => button(text, onclick, { ariaLabel: `${text}: ${label}` });
  const saver = (ending, write) =>
    action(`Save ${ending}`, () => saveFile(label + ending, write()));
  const fitsText = tensor.data.length <= MOST_TEXT_ELEMENTS;
  const copy = () => copyAndSay(nestedText(literalTexts(pairs), pairs.shape), status);
  return element(
    "div",
    { className: "exports" },
    status,
    fitsText && action("Copy", copy),
    fitsText && pairs.shape.length <= 2 && saver(".csv", () => [csvText(pairs)]),
    ["bfloat16", "string"].includes(tensor.dtype)
      ? saver(".safetensors", () => [safetensorsFile(new Map([[label, tensor]]))])
      : saver(".npy", () => [npyFile(tensor)]),
  );
}
