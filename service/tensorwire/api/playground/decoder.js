// The page's side of the worker.

const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
const broken = new Promise((resolve) => {
  worker.onerror = () =>
    resolve({ failure: "needs a decoder that failed to load; reload the page" });
});

async function ask(task, input, transfer = []) {
  const { port1, port2 } = new MessageChannel();
  const answered = new Promise((resolve) => (port1.onmessage = ({ data }) => resolve(data)));
  worker.postMessage({ task, input }, [port2, ...transfer]);
  const { value, failure } = await Promise.race([answered, broken]);
  port1.close();
  if (failure !== undefined) throw new Error(failure);
  return value;
}

/** A .npy file as `{tensor, base64}`, the latter a Blob to put in a request. */
export const decodeFile = (file) => ask("file", file);

/** A base64 reply as a Map of tensors by name. Its pieces are given away, not copied. */
export const decodeReply = (pieces) =>
  ask("reply", pieces, new Set(pieces.map(({ buffer }) => buffer)));
