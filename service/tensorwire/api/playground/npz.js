// Reads NumPy's .npz files, which are ZIP archives of .npy files.

import { ForServer, readNpy } from "./npy.js";
import { LARGEST_BYTES } from "./tensor.js";

const END_SIGNATURE = 0x06054b50;
const END_BYTES = 22;
const LONGEST_COMMENT = 0xffff;
const MEMBER_HEADER_BYTES = 30;
const DEFLATED = 8;
const DAMAGED = "is a damaged or cut-off archive; save it again with numpy.savez";

/** Reads the little-endian numbers in a part of a file. */
async function numbersIn(part) {
  const bytes = await part.bytes();
  const view = new DataView(bytes.buffer);
  return { bytes, short: (at) => view.getUint16(at, true), long: (at) => view.getUint32(at, true) };
}

/** What the archive's directory, at its end, says of each member. */
export async function directoryOf(file) {
  const tail = await numbersIn(file.slice(-END_BYTES - LONGEST_COMMENT));
  let end = tail.bytes.length - END_BYTES;
  while (tail.long(end) !== END_SIGNATURE) end--;
  const { bytes, short, long } = await numbersIn(file.slice(tail.long(end + 16)));
  let at = 0;
  return Array.from({ length: tail.short(end + 10) }, () => {
    const [method, checksum] = [short(at + 10), long(at + 16)];
    const [packedSize, size, header] = [long(at + 20), long(at + 24), long(at + 42)];
    const name = new TextDecoder().decode(bytes.subarray(at + 46, at + 46 + short(at + 28)));
    at += 46 + short(at + 28) + short(at + 30) + short(at + 32);
    return { name, method, checksum, size, packedSize, header };
  });
}

/** Stored bytes as a deflate stream, in blocks that are marked as not compressed. */
function storedBlocks(bytes) {
  const blocks = [];
  for (let start = 0; start < bytes.length; start += 0xffff) {
    const block = bytes.subarray(start, start + 0xffff);
    blocks.push(Uint8Array.of(0), Uint16Array.of(block.length, ~block.length), block);
  }
  return [...blocks, Uint8Array.of(1), Uint16Array.of(0, 0xffff)];
}

/** A member is wrapped as gzip, which has the same checksum, so that the browser verifies it. */
async function unpack(file, { method, checksum, size, packedSize, header: at }) {
  const { short } = await numbersIn(file.slice(at, at + MEMBER_HEADER_BYTES));
  const start = at + MEMBER_HEADER_BYTES + short(26) + short(28);
  const packed = await file.slice(start, start + packedSize).bytes();
  const header = Uint8Array.of(0x1f, 0x8b, DEFLATED, 0, 0, 0, 0, 0, 0, 0);
  const blocks = method === DEFLATED ? [packed] : storedBlocks(packed);
  const gzip = new Blob([header, ...blocks, Uint32Array.of(checksum, size)]).stream();
  let room = size;
  const bounded = new TransformStream({
    transform(piece, output) {
      if ((room -= piece.length) < 0) throw new Error(DAMAGED);
      output.enqueue(piece);
    },
  });
  const unpacked = gzip.pipeThrough(new DecompressionStream("gzip")).pipeThrough(bounded);
  return new Blob([await new Response(unpacked).arrayBuffer()]);
}

const refuse = () => Promise.reject(new Error(DAMAGED));

/** The tensors by name. An error's message follows the file's name. */
export async function readNpz(file) {
  const members = await directoryOf(file).catch(refuse);
  if (!members.every(({ name }) => name.endsWith(".npy"))) throw new ForServer();
  if (members.reduce((total, { size }) => total + size, 0) > LARGEST_BYTES) {
    throw new Error("is too large for a page once it is unpacked");
  }
  const tensors = new Map();
  for (const member of members) {
    const content = await unpack(file, member).catch(refuse);
    tensors.set(member.name.slice(0, -".npy".length), await readNpy(content));
  }
  return tensors;
}
