// Talks to the service.

import { SERVICE_URL } from "./address.js";
import { bodyOf, pathOf } from "./body.js";
import { decodeReply } from "./decoder.js";
import { stringNode } from "./json.js";
import { Problem } from "./problem.js";
import { LARGEST_BYTES } from "./tensor.js";

let apiKey = "";
export const useKey = (key) => (apiKey = key.trim());
export const hasKey = () => apiKey !== "";

async function problemFrom(response) {
  if (!response.headers.get("content-type")?.startsWith("application/problem+json")) {
    return new Problem(`A proxy or another server answered with status ${response.status}.`);
  }
  const { detail, pointer, code, request_id: requestId } = await response.json();
  return new Problem(detail, { pointer, code, requestId });
}

async function request(path, options) {
  // A header holds bytes, and the server expects a key's UTF-8.
  const keyBytes = String.fromCharCode(...new TextEncoder().encode(apiKey));
  const headers = hasKey() ? { authorization: `Bearer ${keyBytes}` } : {};
  const response = await fetch(SERVICE_URL + path, { ...options, headers }).catch(() => {
    throw new Problem("The server did not answer. Check that it is running, and try again.");
  });
  if (!response.ok) throw await problemFrom(response);
  return response;
}

async function readReply(response) {
  const reader = response.body.getReader();
  const pieces = [];
  let size = 0;
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    size += read.value.length;
    if (size > (LARGEST_BYTES * 4) / 3) {
      await reader.cancel();
      throw new Problem("The result is too large for a page. Copy the call as Python to get it.");
    }
    pieces.push(read.value);
  }
  return pieces;
}

export const fetchCatalog = async () => (await request("/v1/ops")).json();

/** The reply comes as base64, which keeps every bit of every dtype. */
export async function send(call, signal) {
  const body = bodyOf(new Map([...call.fields, ["encoding", stringNode("base64")]]));
  const started = performance.now();
  const response = await request(pathOf(call), { method: "POST", body, signal });
  const serverTiming = response.headers.get("server-timing") ?? "";
  try {
    const pieces = await readReply(response);
    const totalMs = performance.now() - started;
    return { tensors: await decodeReply(pieces), serverTiming, totalMs };
  } catch (error) {
    if (error instanceof Problem) throw error;
    throw new Problem(`The reply could not be read: ${error.message}.`);
  }
}

/** A typed tensor as the server reads it, so that the page never rounds a number on its own. */
export async function echo(typed) {
  const fields = new Map(Object.entries({ x: typed, dtype: stringNode(typed.dtype) }));
  return (await send({ op: "cast", fields })).tensors.get("result");
}
