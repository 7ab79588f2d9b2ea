// safetensors files, which carry tensors both ways. Like typed arrays, they are little-endian.

/** @import { NumberDType as DType, Tensor, Tensors } from "../index.js" */
/** @import { Numbers, Operand } from "./tensors.js" */

import { DTYPES, sizeOf } from "./dtypes.js";
import { TensorwireError } from "./errors.js";
import { isHalf, narrow, widen } from "./halves.js";
import { padded, unpadded } from "./text.js";

const METADATA = "__metadata__";
// Metadata: the tensors, one to a line, whose F64 pairs are complex128, which the format lacks.
const PAIRED = "complex128";
// Metadata: likewise those whose U8 are text, with a last axis of bytes.
const TEXT = "string";
const LENGTH_BYTES = 8;
export const ALIGNMENT = 64;
const DTYPE_NAMES = /** @type {DType[]} */ (Object.keys(DTYPES));

/** @type {(tensor: Numbers) => Uint8Array} */
export function bytesOf({ dtype, data }) {
  const stored = isHalf(dtype) ? narrow(dtype, /** @type {Float32Array} */ (data)) : data;
  return new Uint8Array(stored.buffer, stored.byteOffset, stored.byteLength);
}

/** @type {(dtype: DType, shape: number[], bytes: Uint8Array) => Tensor} */
export function tensorFrom(dtype, shape, bytes) {
  // A copy is aligned, and code that reaches for `data.buffer` finds nothing else there.
  const { buffer } = new Uint8Array(bytes);
  const { array } = DTYPES[dtype];
  const data = isHalf(dtype) ? widen(dtype, new Uint16Array(buffer)) : new array(buffer);
  return { dtype, shape, data };
}

/** @type {(tensor: Operand) => {dtype: DType, shape: number[], bytes: Uint8Array}} */
function onTheWire(tensor) {
  const { dtype, shape, data } = tensor;
  if (dtype === TEXT) {
    const { width, bytes } = padded(data);
    return { dtype: "uint8", shape: [...shape, width], bytes };
  }
  return { dtype, shape: dtype === PAIRED ? [...shape, 2] : shape, bytes: bytesOf(tensor) };
}

/**
 * The header, then the tensors' own memory, widest first to keep them aligned.
 * @type {(tensors: Map<string, Operand>, metadata?: Record<string, string>) => Uint8Array[]}
 */
export function writeSafetensors(tensors, metadata = {}) {
  if (tensors.has(METADATA)) {
    throw new TensorwireError("INVALID_REQUEST", `safetensors reserves the name ${METADATA}.`);
  }
  const listed = { ...metadata };
  for (const dtype of [PAIRED, TEXT]) {
    const names = [...tensors.keys()].filter((name) => tensors.get(name)?.dtype === dtype);
    if (names.length) listed[dtype] = names.join("\n");
  }
  /** @type {Map<string, unknown>} */
  const header = new Map(tensors);
  header.set(METADATA, listed);
  let offset = 0;
  const pieces = [...tensors]
    .map(([name, tensor]) => ({ name, ...onTheWire(tensor) }))
    .sort((a, b) => DTYPES[b.dtype].bytes - DTYPES[a.dtype].bytes)
    .map(({ name, dtype, shape, bytes }) => {
      const offsets = [offset, (offset += bytes.length)];
      header.set(name, { dtype: DTYPES[dtype].wire, shape, data_offsets: offsets });
      return bytes;
    });
  const text = new TextEncoder().encode(JSON.stringify(Object.fromEntries(header)));
  const head = new Uint8Array(Math.ceil((LENGTH_BYTES + text.length) / ALIGNMENT) * ALIGNMENT);
  head.fill(" ".charCodeAt(0)).set(text, LENGTH_BYTES);
  new DataView(head.buffer).setBigUint64(0, BigInt(head.length - LENGTH_BYTES), true);
  return [head, ...pieces];
}

/** @param {string} problem */
const damaged = (problem) =>
  new TensorwireError("MALFORMED_BODY", `The safetensors file ${problem}.`);

/** @type {(bytes: Uint8Array) => {header: Record<string, any>, data: Uint8Array}} */
function splitFile(bytes) {
  try {
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    const stop = LENGTH_BYTES + Number(view.getBigUint64(0, true));
    const text = new TextDecoder().decode(bytes.subarray(LENGTH_BYTES, stop));
    return { header: { ...JSON.parse(text) }, data: bytes.subarray(stop) };
  } catch {
    throw damaged("has a damaged or cut-off header");
  }
}

/** @type {(value: unknown) => value is number[]} */
const areLengths = (value) =>
  Array.isArray(value) && value.every((length) => Number.isSafeInteger(length) && length >= 0);

/** @type {(name: string, entry: any, data: Uint8Array, paired: boolean) => Tensor} */
function readTensor(name, entry, data, paired) {
  const { dtype: wire, shape, data_offsets: offsets } = entry ?? {};
  if (!areLengths(shape) || !areLengths(offsets)) {
    throw damaged(`gives "${name}" no shape and offsets that JavaScript can hold`);
  }
  const dtype = DTYPE_NAMES.find((each) => DTYPES[each].wire === wire);
  if (!dtype) {
    throw new TensorwireError("UNSUPPORTED_DTYPE", `"${name}" has the unsupported dtype ${wire}.`);
  }
  const bytes = data.subarray(...offsets);
  if (bytes.length !== sizeOf(shape) * DTYPES[dtype].bytes) {
    throw damaged(`is cut short, or has the wrong offsets for "${name}"`);
  }
  if (!paired) return tensorFrom(dtype, shape, bytes);
  if (dtype !== "float64" || shape.at(-1) !== 2)
    throw damaged(`marks "${name}" wrongly as complex`);
  return tensorFrom(PAIRED, shape.slice(0, -1), bytes);
}

/** @type {(name: string, tensor: Tensor) => Tensor} */
function asText(name, { dtype, shape, data }) {
  if (dtype !== "uint8" || !shape.length) throw damaged(`marks "${name}" as text, but it is not`);
  return {
    dtype: TEXT,
    shape: shape.slice(0, -1),
    data: unpadded(data, sizeOf(shape.slice(0, -1))),
  };
}

/** @type {(bytes: Uint8Array) => {tensors: Tensors, metadata: Record<string, string>}} */
export function readWithMetadata(bytes) {
  const { header, data } = splitFile(bytes);
  const { [METADATA]: metadata, ...entries } = header;
  const [paired, texts] = [PAIRED, TEXT].map((dtype) => metadata?.[dtype]?.split("\n") ?? []);
  const tensors = Object.entries(entries).map(([name, entry]) => {
    const tensor = readTensor(name, entry, data, paired.includes(name));
    return [name, texts.includes(name) ? asText(name, tensor) : tensor];
  });
  return { tensors: Object.fromEntries(tensors), metadata: metadata ?? {} };
}

/** @type {(file: ArrayBuffer | Uint8Array) => Tensors} */
export const readSafetensors = (file) =>
  readWithMetadata(ArrayBuffer.isView(file) ? file : new Uint8Array(file)).tensors;
