// Reads NumPy's .npz files, which are ZIP archives of .npy files.

import { readNpy } from "./npy.js";
import { LARGEST_BYTES } from "./tensor.js";

const END_SIGNATURE = 0x06054b50;
const END_BYTES = 22;
const DEFLATED = 8;
const DAMAGED = "is a damaged or cut-off archive; save it again with numpy.savez";

/** What the archive's directory, at its end, says of each member. */
function membersOf(bytes) {
  const view = new DataView(bytes.buffer);
  const short = (at) => view.getUint16(at, true);
  const long = (at) => view.getUint32(at, true);
  let end = bytes.length - END_BYTES;
  while (long(end) !== END_SIGNATURE) end--;
  let at = long(end + 16);
  return Array.from({ length: short(end + 10) }, () => {
    const [method, checksum] = [short(at + 10), long(at + 16)];
    const [packedSize, size, header] = [long(at + 20), long(at + 24), long(at + 42)];
    const name = new TextDecoder().decode(bytes.subarray(at + 46, at + 46 + short(at + 28)));
    const start = header + 30 + short(header + 26) + short(header + 28);
    at += 46 + short(at + 28) + short(at + 30) + short(at + 32);
    return { name, method, checksum, size, packed: bytes.subarray(start, start + packedSize) };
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
function unpack({ method, checksum, size, packed }) {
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
  return new Response(unpacked).arrayBuffer();
}

const refuse = () => Promise.reject(new Error(DAMAGED));

/** The tensors by name. An error's message follows the file's name. */
export async function readNpz(buffer) {
  const members = await Promise.try(membersOf, new Uint8Array(buffer)).catch(refuse);
  if (!members.every(({ name }) => name.endsWith(".npy"))) {
    throw new Error("is an archive of other things than arrays; save them with numpy.savez");
  }
  if (members.reduce((total, { size }) => total + size, 0) > LARGEST_BYTES) {
    throw new Error("is too large for a page once it is unpacked");
  }
  const tensors = new Map();
  for (const member of members) {
    tensors.set(member.name.slice(0, -".npy".length), readNpy(await unpack(member).catch(refuse)));
  }
  return tensors;
}
