// A message's pieces, as the body that fetch is given, and a reply's body as bytes.

/** @typedef {Uint8Array | Blob | string} Piece */

import { ALIGNMENT } from "./safetensors.js";

const END_MARK = "the end of a Tensorwire body";
const SMALL_BYTES = 64 << 10;
// Unless redirects are errors, fetch keeps a copy of all that it sent. With credentials, it may
// want to send the body again after a 401.
const STREAMED = { duplex: "half", redirect: "error", window: null, credentials: "omit" };
const IN_NODE = /** @type {any} */ (globalThis).process?.versions?.undici !== undefined;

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

/** @type {(pieces: Uint8Array[], length: number) => Uint8Array} */
function joined(pieces, length) {
  const bytes = new Uint8Array(length);
  pieces.reduce((offset, piece) => (bytes.set(piece, offset), offset + piece.length), 0);
  return bytes;
}

/** @type {(pieces: Uint8Array[]) => ReadableStream} */
const streamOf = (pieces) =>
  new ReadableStream({
    start(stream) {
      for (const piece of pieces) stream.enqueue(piece);
      stream.close();
    },
  });

/**
 * Makes each attempt's body, from a copy of the arrays as they are now.
 * @type {(pieces: Piece[] | undefined, mayStream: boolean) => Promise<() => any>}
 */
export async function bodyMaker(pieces, mayStream) {
  if (!pieces) return () => ({});
  const parts = /** @type {BlobPart[]} */ (pieces);
  if (pieces.every((piece) => piece instanceof Uint8Array)) {
    const length = pieces.reduce((sum, piece) => sum + piece.length, 0);
    if (length <= SMALL_BYTES) {
      const body = joined(pieces, length);
      return () => ({ body });
    }
    // Node would copy any other body several times. Browsers stream only over HTTP/2.
    if (IN_NODE && mayStream) {
      const copies = pieces.map((piece) => new Uint8Array(piece));
      const headers = { "content-length": String(length) };
      return () => ({ ...STREAMED, headers, body: streamOf(copies) });
    }
  } else if (parts.some((part) => part instanceof Blob)) {
    const blobs = parts.map((part) => new Blob([part]));
    // A stream needs no size.
    if (!(await sizeIsTrue(blobs))) return () => ({ ...STREAMED, body: chunksOf(blobs) });
  }
  const body = new Blob(parts);
  return () => ({ body });
}

/**
 * A large reply's memory, for the next one: fresh pages cost more than the copy into them.
 * @type {WeakRef<ArrayBufferLike> | undefined}
 */
let spare;

/** @type {(length: number) => Uint8Array} */
function roomFor(length) {
  const buffer = length > SMALL_BYTES && spare?.deref();
  if (!buffer || buffer.byteLength < length) return new Uint8Array(length);
  spare = undefined;
  return new Uint8Array(buffer);
}

/**
 * For a reply's bytes, once nothing refers to them.
 * @param {Uint8Array} bytes
 */
export function recycle(bytes) {
  if (IN_NODE && bytes.length > SMALL_BYTES) spare = new WeakRef(bytes.buffer);
}

/**
 * In Node, `arrayBuffer` would copy it twice.
 * @type {(response: Response) => Promise<Uint8Array>}
 */
export async function bytesIn(response) {
  const reader = IN_NODE && response.body?.getReader?.();
  if (!reader) return new Uint8Array(await response.arrayBuffer());
  // A reply may have no length, or that of its compressed form.
  let bytes = roomFor(Number(response.headers.get("content-length")) || 0);
  let length = 0;
  for (let next; !(next = await reader.read()).done; length += next.value.length) {
    const needed = length + next.value.length;
    if (needed > bytes.length) bytes = joined([bytes], Math.max(needed, 2 * bytes.length));
    bytes.set(next.value, length);
  }
  return bytes.subarray(0, length);
}
