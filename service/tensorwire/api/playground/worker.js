// Decodes files and replies away from the page's thread, where large ones would freeze it.

import { readNpy } from "./npy.js";
import { LARGEST_BYTES, tensorFromBytes } from "./tensor.js";

/** An empty tensor's other axes may be longer than a number can count. */
const exactLength = (_key, value, { source }) =>
  typeof value === "number" && !Number.isSafeInteger(value) ? BigInt(source) : value;

const TASKS = {
  async file(file) {
    if (file.size > LARGEST_BYTES)
      throw new Error("is too large for a page; use the Python client");
    const { dtype, shape, bytes } = readNpy(await file.arrayBuffer());
    const tensor = tensorFromBytes(dtype, shape, bytes);
    return [{ tensor, base64: new Blob([bytes.toBase64()]) }, [tensor]];
  },

  reply(pieces) {
    const decoder = new TextDecoder();
    const text = pieces.map((piece) => decoder.decode(piece, { stream: true })).join("");
    const { result, outputs } = JSON.parse(text, exactLength);
    const tensors = new Map();
    for (const [name, { dtype, shape, base64 }] of Object.entries(outputs ?? { result })) {
      tensors.set(name, tensorFromBytes(dtype, shape, Uint8Array.fromBase64(base64)));
    }
    return [tensors, [...tensors.values()]];
  },
};

onmessage = async ({ data: { task, input }, ports: [caller] }) => {
  try {
    const [value, tensors] = await TASKS[task](input);
    caller.postMessage({ value }, { transfer: tensors.map(({ values }) => values.buffer) });
  } catch (error) {
    caller.postMessage({ failure: error.message });
  }
};
