// Files of tensors, put together from their `bytes`. Those are Blobs, so nothing is converted.

import { DTYPE_FACTS, sizeOf } from "./client.js";

// The dtypes that travel as another, with a last axis. The metadata lists such tensors.
const WITH_LAST_AXIS = ["complex128", "string"];

/** `tensors` is a Map by name. */
export function safetensorsFile(tensors) {
  const [header, metadata] = [new Map(), {}];
  let offset = 0;
  for (const [name, { dtype, shape, bytes }] of tensors) {
    const lastAxis = { complex128: [2], string: [bytes.size / sizeOf(shape) || 0] }[dtype] ?? [];
    const wire = dtype === "string" ? "U8" : DTYPE_FACTS[dtype].wire;
    const offsets = [offset, (offset += bytes.size)];
    header.set(name, { dtype: wire, shape: [...shape, ...lastAxis], data_offsets: offsets });
    if (WITH_LAST_AXIS.includes(dtype)) metadata[dtype] = `${metadata[dtype] ?? ""}${name}\n`;
  }
  const text = new Blob([
    JSON.stringify({ ...Object.fromEntries(header), __metadata__: metadata }),
  ]);
  const pieces = [...tensors.values()].map(({ bytes }) => bytes);
  return new Blob([BigUint64Array.of(BigInt(text.size)), text, ...pieces]);
}

/** Version 1, whose header is padded to a multiple of 64 bytes. */
export function npyFile({ dtype, shape, bytes }) {
  const descr = `<${dtype[0]}${DTYPE_FACTS[dtype].bytes}`;
  const lengths = shape.map((length) => `${length},`).join(" ");
  const text = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${lengths})}`;
  const opening = Uint8Array.from("\x93NUMPY\x01\x00", (letter) => letter.charCodeAt(0));
  const room = Math.ceil((text.length + 11) / 64) * 64 - 10;
  return new Blob([opening, Uint16Array.of(room), `${text.padEnd(room - 1)}\n`, bytes]);
}
