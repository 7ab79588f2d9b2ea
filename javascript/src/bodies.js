// A message's pieces, as the body that fetch is given.

/** @typedef {Uint8Array | Blob | string} Piece */

import { ALIGNMENT } from "./safetensors.js";

const END_MARK = "the end of a Tensorwire body";

/** Unlike `randomUUID`, it works on a page that is not served over https. */
export const randomText = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * A file's extension, which tells the server what separates a table's cells.
 * @param {Blob} file
 */
export const extensionOf = (file) =>
  /\.\w+$/.exec(/** @type {File} */ (file).name ?? "")?.[0] ?? ".bin";

/**
 * The texts follow the parts. FormData would do, but it trusts a Blob's size, and rewrites a text's
 * line ends.
 * @param {{name: string, fileName?: string, pieces: Piece[]}[]} parts
 * @param {Record<string, string | undefined>} texts
 */
export function form(parts, texts) {
  const boundary = randomText();
  const all = [...parts];
  for (const [name, text] of Object.entries(texts)) {
    if (text !== undefined) all.push({ name, pieces: [text] });
  }
  const pieces = all.flatMap(({ name, fileName, pieces }) => {
    const file = fileName ? `; filename="${encodeURIComponent(fileName)}"` : "";
    const head = `--${boundary}\r\ncontent-disposition: form-data; name="${name}"${file}`;
    // It aligns the first part, whose tensors the server then need not copy.
    const padding = " ".repeat(-(head.length + 4) & (ALIGNMENT - 1));
    return [`${head}${padding}\r\n\r\n`, ...pieces, "\r\n"];
  });
  const headers = { "content-type": `multipart/form-data; boundary=${boundary}` };
  return { pieces: [...pieces, `--${boundary}--\r\n`], headers };
}

/**
 * Node gives a file's size modulo 2^32, though it reads all of it. A mark that is put after such
 * a file is not found where the size says.
 * @param {Blob[]} blobs
 */
async function sizeIsTrue(blobs) {
  try {
    return (await new Blob([...blobs, END_MARK]).slice(-END_MARK.length).text()) === END_MARK;
  } catch (error) {
    // A file that cannot be read fails again, and is reported, when it is sent.
    return /** @type {any} */ (error).code !== "ERR_BUFFER_TOO_LARGE";
  }
}

/** @param {Blob[]} blobs */
async function* chunksOf(blobs) {
  for (const blob of blobs) yield* /** @type {any} */ (blob.stream());
}

/**
 * Makes each attempt's body. A Blob is a copy, so all send the arrays as they were at the call.
 * @type {(pieces?: Piece[]) => Promise<() => RequestInit>}
 */
export async function bodyMaker(pieces) {
  const parts = /** @type {BlobPart[] | undefined} */ (pieces);
  if (parts?.some((part) => part instanceof Blob)) {
    const blobs = parts.map((part) => new Blob([part]));
    // A stream needs no size. Unless redirects are errors, fetch keeps a copy of all that it sent.
    const streamed = { duplex: "half", redirect: "error", window: null };
    if (!(await sizeIsTrue(blobs))) {
      return () => /** @type {any} */ ({ ...streamed, body: chunksOf(blobs) });
    }
  }
  const body = parts && new Blob(parts);
  return () => ({ body });
}
