// Reads files away from the page's thread, where large ones would freeze it.

import { readSafetensors } from "./client.js";
import { readNpy } from "./npy.js";
import { readNpz } from "./npz.js";
import { LARGEST_BYTES } from "./tensor.js";

/** A file is known by its contents, as it is to the server. */
async function read(file) {
  if (file.size > LARGEST_BYTES) {
    throw new Error("is too large for a page; upload it under “Stored entries”");
  }
  const buffer = await file.arrayBuffer();
  const opening = String.fromCharCode(...new Uint8Array(buffer.slice(0, 9)));
  if (opening.startsWith("\x93NUMPY")) {
    return {
      format: "npy",
      tensors: new Map([[file.name.replace(/\.npy$/i, ""), readNpy(buffer)]]),
    };
  }
  if (opening.startsWith("PK")) return { format: "npz", tensors: await readNpz(buffer) };
  if (opening.endsWith("\0\0\0\0{")) {
    return { format: "safetensors", tensors: new Map(Object.entries(readSafetensors(buffer))) };
  }
  throw new Error("is not a .npy, .npz or safetensors file; make one with numpy.save");
}

onmessage = async ({ data: file, ports: [caller] }) => {
  try {
    const contents = await read(file);
    if (contents.tensors.size === 0) throw new Error("holds no tensors");
    const transfer = [...contents.tensors.values()].map(({ data }) => data.buffer);
    caller.postMessage(contents, { transfer });
  } catch ({ message, detail }) {
    caller.postMessage({
      failure: detail ? `${file.name}: ${detail}` : `${file.name} ${message}.`,
    });
  }
};
