// Reads files and replies away from the page's thread, where large ones would freeze it.
//
// Beside its elements, each tensor gets their `range`, and its `bytes` as a Blob to send or save.

import { readSafetensors } from "./client.js";
import { formatOf, safetensorsParts } from "./formats.js";
import { ForServer, readNpy } from "./npy.js";
import { readNpz } from "./npz.js";
import { rangeOf } from "./tensor.js";

async function readWithBytes(file) {
  const tensors = new Map(Object.entries(readSafetensors(await file.arrayBuffer())));
  const { entries, metadata, data } = await safetensorsParts(file);
  for (const [name, tensor] of tensors) tensor.bytes = data.slice(...entries[name].data_offsets);
  return { tensors, metadata };
}

const READERS = {
  npy: async (file) => ({ tensors: new Map([["", await readNpy(file)]]) }),
  npz: async (file) => ({ tensors: await readNpz(file) }),
  safetensors: readWithBytes,
};

onmessage = async ({ data: file, ports: [caller] }) => {
  try {
    const format = await formatOf(file);
    if (!format) throw new ForServer();
    const { tensors, metadata } = await READERS[format](file);
    const numeric = [...tensors.values()].filter(({ dtype }) => dtype !== "string");
    for (const tensor of numeric) tensor.range = rangeOf(tensor.data);
    const transfer = numeric.map(({ data }) => data.buffer);
    caller.postMessage({ format, tensors, metadata }, { transfer });
  } catch (error) {
    const { message, detail, code } = error;
    if (error instanceof ForServer || code === "UNSUPPORTED_DTYPE") caller.postMessage(null);
    else caller.postMessage({ failure: detail ? `: ${detail}` : ` ${message}.` });
  }
};
