// Reads NumPy's .npy files, in any order and byte order.

import { isComplex, sizeOf, tensorFrom } from "./client.js";
import { DTYPES } from "./tensor.js";

const MAGIC = "\x93NUMPY";
const KINDS = { i: "int", u: "uint", f: "float", c: "complex" };
const DAMAGED = "has a damaged or cut-off header; save it again with numpy.save";
const HIGHEST_RANK = 32;

/** The file holds what only the server can read, or can say best why it is refused. */
export class ForServer extends Error {}

function splitFile(bytes) {
  if (String.fromCharCode(...bytes.subarray(0, MAGIC.length)) !== MAGIC) throw new Error(DAMAGED);
  if (bytes.length < 12) throw new Error(DAMAGED);
  const version = bytes[6];
  if (version < 1 || version > 3) {
    throw new Error(`has format version ${version}; versions 1 to 3 can be read`);
  }
  const view = new DataView(bytes.buffer);
  const start = version === 1 ? 10 : 12;
  const stop = start + (version === 1 ? view.getUint16(8, true) : view.getUint32(8, true));
  if (stop > bytes.length) throw new Error(DAMAGED);
  const header = new TextDecoder().decode(bytes.subarray(start, stop));
  return { header, data: bytes.subarray(stop) };
}

function parseHeader(header) {
  const entry = (name, value) => header.match(`['"]${name}['"]\\s*:\\s*${value.source}`);
  if (entry("descr", /\[/)) throw new ForServer();
  const descr = entry("descr", /['"]([<>|=]?)([a-zA-Z])(\d*)(?:\[\w+\])?['"]/);
  const order = entry("fortran_order", /(True|False)/);
  const lengths = entry("shape", /\(\s*((?:\d+L?\s*,\s*)*(?:\d+L?\s*)?)\)/);
  if (!descr || !order || !lengths) throw new Error(DAMAGED);

  const [, byteOrder, kind, width] = descr;
  const dtype = kind + width === "b1" ? "bool" : `${KINDS[kind]}${width * 8}`;
  if (!DTYPES.includes(dtype)) throw new ForServer();
  const shape = (lengths[1].match(/\d+/g) ?? []).map(Number);
  if (!shape.every(Number.isSafeInteger)) throw new Error(DAMAGED);
  if (shape.length > HIGHEST_RANK) {
    throw new Error(`has ${shape.length} axes; a tensor may have ${HIGHEST_RANK}`);
  }
  const layout = { bigEndian: byteOrder === ">", fortran: order[1] === "True" };
  return { dtype, shape, width: Number(width), ...layout };
}

function swapBytes(bytes, width) {
  for (let start = 0; start < bytes.length; start += width) {
    for (let low = start, high = start + width - 1; low < high; low++, high--) {
      const kept = bytes[low];
      bytes[low] = bytes[high];
      bytes[high] = kept;
    }
  }
}

/** Elements move as bytes, so that every bit survives, a NaN's too. */
function toRowMajor(bytes, shape, width) {
  const ordered = new Uint8Array(bytes.length);
  const strides = shape.map((_, axis) => width * sizeOf(shape.slice(0, axis)));
  const index = shape.map(() => 0);
  for (let to = 0, from = 0; to < ordered.length; to += width) {
    for (let byte = 0; byte < width; byte++) ordered[to + byte] = bytes[from + byte];
    for (let axis = shape.length - 1; axis >= 0; axis--) {
      from += strides[axis];
      if (++index[axis] < shape[axis]) break;
      from -= strides[axis] * shape[axis];
      index[axis] = 0;
    }
  }
  return ordered;
}

/** The file's tensor. An error's message follows the file's name. */
export async function readNpy(file) {
  const { header, data } = splitFile(await file.bytes());
  const { dtype, shape, width, bigEndian, fortran } = parseHeader(header);
  const promised = sizeOf(shape) * width;
  if (data.length !== promised) {
    const fault = data.length < promised ? "is cut short" : "has bytes to spare";
    throw new Error(`${fault}: its header promises ${promised} bytes, but ${data.length} follow`);
  }
  const bytes = fortran ? toRowMajor(data, shape, width) : data;
  if (bigEndian) swapBytes(bytes, isComplex(dtype) ? width / 2 : width);
  const blob = fortran || bigEndian ? new Blob([bytes]) : file.slice(data.byteOffset);
  return { ...tensorFrom(dtype, shape, bytes), bytes: blob };
}
