// The page's side of the worker.

export const TENSOR_FILES = ".npy,.npz,.safetensors";
export const TEXT_FILES = ".csv,.tsv,.txt";
// A text file goes into a text box, which gets slow beyond this.
const LONGEST_TEXT_BYTES = 2 * 2 ** 20;

const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
const broken = new Promise((resolve) => {
  worker.onerror = () => resolve({ failure: "The file reader failed to load; reload the page." });
});

async function readText(file) {
  if (file.size <= LONGEST_TEXT_BYTES) return { text: await file.text() };
  return { failure: `${file.name} is too long to edit here; save it with numpy.save.` };
}

/** `{format, tensors}` with a Map by name, `{text}` for a spreadsheet's file, or `{failure}`. */
export async function readFile(file) {
  if (/\.(csv|tsv|txt)$/i.test(file.name)) return readText(file);
  const { port1, port2 } = new MessageChannel();
  const answered = new Promise((resolve) => (port1.onmessage = ({ data }) => resolve(data)));
  worker.postMessage(file, [port2]);
  return Promise.race([answered, broken]).finally(() => port1.close());
}
