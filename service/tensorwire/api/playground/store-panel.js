// Lists the server's stored entries, and uploads new ones.

import { service } from "./api.js";
import { button, byId, element, onSingleClick, showMessage } from "./dom.js";
import { TENSOR_FILES } from "./file-reader.js";
import { asProblem } from "./problem.js";

const UNITS = ["B", "kB", "MB", "GB", "TB"];
const MOST_NAMES = 8;

function sizeText(bytes) {
  const step = Math.floor((String(bytes).length - 1) / 3);
  return `${Number((bytes / 1000 ** step).toPrecision(3))} ${UNITS[step]}`;
}

const entryNameFor = (fileName) =>
  fileName
    .replace(/\.\w+$/, "")
    .toLowerCase()
    .replace(/[^a-z0-9_.-]+/g, "_")
    .replace(/^[_.-]+/, "");

/** What replacing an entry would do to it. */
function replacementWarning({ name, tensors, program }) {
  const names = Object.keys(tensors);
  const more = names.length > MOST_NAMES ? ` and ${names.length - MOST_NAMES} more` : "";
  const warning =
    `There is already an entry named ${name}. ` +
    `Replacing it deletes all its tensors: ${names.slice(0, MOST_NAMES).join(", ")}${more}.`;
  if (program === null) return warning;
  return `${warning} Its program is kept, unless the file is a download or has its own.`;
}

const say = (text) => showMessage(byId("upload-status"), text);

export class StorePanel {
  #onUse;
  #listing = new AbortController();
  #upload = null;
  /** The upload that "Replace it" makes. The form may hold another name or file by then. */
  #replacement = null;

  /** `onUse` is given an entry's name. */
  constructor(onUse) {
    this.#onUse = onUse;
    byId("store").ontoggle = () => this.refresh();
    byId("entry-file").accept = TENSOR_FILES;
    byId("entry-file").onchange = ({ target }) => {
      byId("entry-name").value = entryNameFor(target.files[0]?.name ?? "");
    };
    byId("upload-form").oninput = () => (byId("replace").hidden = true);
    byId("upload-form").onsubmit = (event) => {
      event.preventDefault();
      const [name, [file]] = [byId("entry-name").value.trim(), byId("entry-file").files];
      this.#send({ name, file, conditions: { ifNoneMatch: "*" } });
    };
    onSingleClick(byId("replace"), () => this.#send(this.#replacement));
    onSingleClick(byId("cancel-upload"), () => this.#upload.abort());
  }

  async refresh() {
    if (!byId("store").open) return;
    this.#listing.abort();
    const { signal } = (this.#listing = new AbortController());
    try {
      const entries = await service().store.list({ signal });
      byId("entries").replaceChildren(...entries.map((entry) => this.#row(entry)));
      showMessage(byId("store-note"), entries.length ? "" : "Nothing is stored yet.");
    } catch (error) {
      if (signal.aborted) return;
      byId("entries").replaceChildren();
      showMessage(byId("store-note"), asProblem(error).message);
    }
  }

  #row({ name, size_bytes: bytes }) {
    return element(
      "li",
      { className: "heading" },
      element("span", { className: "name" }, name),
      element("span", { className: "hint" }, sizeText(bytes)),
      button("Use", () => this.#onUse(name), { ariaLabel: `Use ${name}` }),
    );
  }

  #showBusy(busy) {
    byId("upload").disabled = busy;
    byId("cancel-upload").hidden = !busy;
  }

  /** Only the version that the warning describes is replaced. */
  async #offerToReplace({ name, file }, signal) {
    let conditions = {};
    try {
      const entry = await service().store.describe(name, { signal });
      conditions = { ifMatch: entry.version };
      say(replacementWarning(entry));
    } catch (error) {
      if (error.code !== "STORE_DAMAGED") throw error;
      say(`There is already an entry named ${name}. It cannot be read, so none of it is kept.`);
    }
    this.#replacement = { name, file, conditions };
    byId("replace").hidden = false;
  }

  async #send(upload) {
    const { name, file, conditions } = upload;
    const { signal } = (this.#upload = new AbortController());
    byId("replace").hidden = true;
    this.#showBusy(true);
    say(`Uploading ${sizeText(file.size)}…`);
    await service()
      .store.put(name, file, { ...conditions, signal, timeoutMs: Infinity })
      .then(() => say(`Stored ${name}.`))
      .catch((error) => {
        if (error.code !== "VERSION_MISMATCH") throw error;
        return this.#offerToReplace(upload, signal);
      })
      .catch((error) => {
        const cancelled = "Cancelled. The list shows whether it had arrived.";
        say(signal.aborted ? cancelled : asProblem(error).message);
      });
    this.#showBusy(false);
    await this.refresh();
  }
}
