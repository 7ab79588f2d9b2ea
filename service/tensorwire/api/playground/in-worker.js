// The page's side of the worker.

const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
const broken = new Promise((resolve) => {
  worker.onerror = () => resolve({ failure: " cannot be read; reload the page." });
});

/**
 * `{format, tensors, metadata}`, with a Map by name; `{failure}`, which follows the file's name; or
 * null if only the server can read it.
 */
export function readInWorker(file) {
  const { port1, port2 } = new MessageChannel();
  const answered = new Promise((resolve) => (port1.onmessage = ({ data }) => resolve(data)));
  worker.postMessage(file, [port2]);
  return Promise.race([answered, broken]).finally(() => port1.close());
}

/** The tensors and metadata of a safetensors reply. */
export async function readReply(file) {
  const { failure, ...read } = await readInWorker(file);
  if (failure) throw new Error(`The reply${failure}`);
  return read;
}
