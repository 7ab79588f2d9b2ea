// Knows a file by its contents, as the server does, from its first bytes alone.

const LENGTH_BYTES = 8;

/** "npy", "npz", "safetensors", or null for what only the server can read. */
export async function formatOf(file) {
  const opening = String.fromCharCode(...(await file.slice(0, 9).bytes()));
  if (opening.startsWith("\x93NUMPY")) return "npy";
  if (/^PK[\x03\x05]/.test(opening)) return "npz";
  return opening.endsWith("\0\0\0\0{") ? "safetensors" : null;
}

/** A safetensors file's `entries` by name, its `metadata`, and its `data` as a Blob. */
export async function safetensorsParts(file) {
  const [length] = new BigUint64Array(await file.slice(0, LENGTH_BYTES).arrayBuffer());
  const start = LENGTH_BYTES + Number(length);
  const header = JSON.parse(await file.slice(LENGTH_BYTES, start).text());
  const { __metadata__: metadata, ...entries } = header;
  return { entries, metadata: metadata ?? {}, data: file.slice(start) };
}

export const isTableName = (name) => /\.(csv|tsv|txt)$/i.test(name);

/** A browser refuses to read a file that has changed since it was chosen. */
export const hasChanged = (file) =>
  file
    .slice(0, 1)
    .arrayBuffer()
    .then(
      () => false,
      () => true,
    );

export const changedText = ({ name }) =>
  `${name} has changed on disk, or is gone, since you chose it. Choose it again.`;
