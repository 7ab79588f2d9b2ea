// Lists the server's stored entries, and uploads new ones.

import { service } from "./api.js";
import { button, byId, element, onSingleClick, showMessage } from "./dom.js";
import { TENSOR_FILES } from "./file-reader.js";
import { asProblem } from "./problem.js";

const UNITS = ["B", "kB", "MB", "GB", "TB"];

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

export class StorePanel {
  #onUse;
  #listing = new AbortController();
  #upload = null;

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
      this.#send({ ifNoneMatch: "*" });
    };
    onSingleClick(byId("replace"), () => this.#send({}));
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

  async #send(conditions) {
    const [name, [file]] = [byId("entry-name").value.trim(), byId("entry-file").files];
    const say = (text) => showMessage(byId("upload-status"), text);
    const { signal } = (this.#upload = new AbortController());
    byId("replace").hidden = true;
    this.#showBusy(true);
    say(`Uploading ${sizeText(file.size)}…`);
    try {
      await service().store.put(name, file, { ...conditions, signal, timeoutMs: Infinity });
      say(`Stored ${name}.`);
    } catch (error) {
      const { code, message } = asProblem(error);
      byId("replace").hidden = code !== "VERSION_MISMATCH";
      if (code === "VERSION_MISMATCH") say(`There is already an entry named ${name}.`);
      else say(signal.aborted ? "Cancelled. The list shows whether it had arrived." : message);
    }
    this.#showBusy(false);
    await this.refresh();
  }
}
