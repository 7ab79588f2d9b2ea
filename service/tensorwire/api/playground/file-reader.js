// Opens a user's file. Images, sound and tables are the server's to read.

import { inspect, tensorsIn } from "./api.js";
import { formatOf, isTableName, safetensorsParts } from "./formats.js";
import { readInWorker } from "./in-worker.js";
import { directoryOf } from "./npz.js";
import { asProblem } from "./problem.js";
import { LARGEST_BYTES } from "./tensor.js";

export const KNOWN_FILES = ".npy,.npz,.safetensors,.csv,.tsv,.txt,.jpg,.jpeg,.png,.webp,.wav";
// A table goes into a text box, which gets slow beyond this.
const LONGEST_TEXT_BYTES = 2 ** 19;
const HEADER_BYTES = 2 ** 16;

const stemOf = (file) => file.name.replace(/\.\w+$/, "");

/** The server calls a tensor that has no name `x`, and a sound's rate `x_rate`. */
const areOfOneTensor = (names) => names.every((name) => ["x", "x_rate"].includes(name));

async function readByServer(file, asColumns) {
  const isTable = isTableName(file.name);
  const asText = async () => ({ text: await file.text() });
  const fitsBox = isTable && file.size <= LONGEST_TEXT_BYTES;
  if (fitsBox && !asColumns) return asText();
  const part = isTable && !asColumns ? "x" : "inputs";
  const { tensors: found, notes } = await inspect(part, file);
  const names = Object.keys(found);
  if (fitsBox && areOfOneTensor(names)) return asText();
  const tensors = await tensorsIn(
    part,
    file,
    names.filter((name) => !found[name].problem),
  );
  const problems = Object.entries(found).filter(([, { problem }]) => problem);
  const leftOut = problems.map(([name, { problem }]) => `${name} is left out. ${problem}`);
  const note = [...notes.map((each) => `Read as ${each}.`), ...leftOut].join(" ");
  if (!areOfOneTensor(names)) return { format: "converted", tensors, note };
  const rate = tensors.has("x_rate") ? Number(tensors.get("x_rate").data[0]) : null;
  return { format: "media", tensors: new Map([[stemOf(file), tensors.get("x")]]), note, rate };
}

/**
 * `{file, format, tensors}` with a Map by name, and perhaps a `note` and a `rate`; `{text}`
 * for a short table; or `{failure}`. With `asColumns`, a table with a header gives its columns.
 */
export async function readFile(file, { asColumns = false } = {}) {
  if (file.size > LARGEST_BYTES) {
    return { failure: `${file.name} is too large for a page; upload it under “Stored entries”.` };
  }
  try {
    const read = (await readInWorker(file)) ?? (await readByServer(file, asColumns));
    if (read.failure) return { failure: file.name + read.failure };
    if (read.tensors?.size === 0) return { failure: `${file.name} holds no tensors.` };
    if (read.format === "npy") read.tensors = new Map([[stemOf(file), read.tensors.get("")]]);
    return { ...read, file };
  } catch (error) {
    return { failure: `${file.name}: ${asProblem(error).message}` };
  }
}

/** The names of a file's tensors, from as little of it as tells; null if it has one with no name. */
export async function namesIn(file) {
  const format = await formatOf(file);
  if (format === "safetensors") return Object.keys((await safetensorsParts(file)).entries);
  if (format === "npz") return (await directoryOf(file)).map(({ name }) => stemOf({ name }));
  if (format || !isTableName(file.name)) return null;
  const opening = await file.slice(0, HEADER_BYTES).text();
  const rows = file.size > HEADER_BYTES ? opening.slice(0, opening.lastIndexOf("\n")) : opening;
  const names = Object.keys((await inspect("inputs", new File([rows], file.name))).tensors);
  return areOfOneTensor(names) ? null : names;
}
