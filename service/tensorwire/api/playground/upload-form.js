// Uploads a file as a stored entry, and says first what that will do.

import { blameChangedFile, service } from "./api.js";
import { byId, onSingleClick, showMessage, sizeText } from "./dom.js";
import { KNOWN_FILES, namesIn } from "./file-reader.js";
import { listed, spelling, variableFor } from "./names.js";
import { asProblem } from "./problem.js";

const entryNameFor = (fileName) =>
  fileName
    .replace(/\.\w+$/, "")
    .toLowerCase()
    .replace(/[^a-z0-9_.-]+/g, "_")
    .replace(/^[_.-]+/, "");

function readAs(names) {
  const tensors = names.length > 1 ? "its tensors" : "its tensor";
  return `Programs read ${tensors} as ${listed(names.map(spelling))}.`;
}

/** What replacing an entry would do to it. `names` are those that the file brings. */
function replacementWarning({ name, tensors, program }, names) {
  const old = Object.keys(tensors);
  const removed = old.filter((each) => !names.includes(each));
  const overwritten = old.filter((each) => names.includes(each));
  const effects = [
    removed.length && `removes ${listed(removed)}`,
    overwritten.length && `overwrites ${listed(overwritten)}`,
  ];
  const effect = effects.filter(Boolean).join(", and ");
  const warning = `There is already an entry named ${name}. Replacing it ${effect}.`;
  if (program === null) return warning;
  return `${warning} Its program is kept, unless the file is a download or has its own.`;
}

const say = (text) => showMessage(byId("upload-status"), text);

export class UploadForm {
  #onStored;
  /** The promise of the chosen file's own names, or of null if its one tensor has none. */
  #ownNames = null;
  #upload = null;
  /** The upload that "Replace it" makes. The form may hold another name or file by then. */
  #replacement = null;

  /** `onStored` is given the entry's name, even if it is not known whether the file arrived. */
  constructor(onStored) {
    this.#onStored = onStored;
    byId("entry-file").accept = KNOWN_FILES;
    byId("entry-file").onchange = () => this.#chosen();
    byId("entry-name").oninput = byId("tensor-name").oninput = () => this.#sayNames();
    byId("upload-form").oninput = () => (byId("replace").hidden = true);
    byId("upload-form").onsubmit = (event) => {
      event.preventDefault();
      this.#submit();
    };
    onSingleClick(byId("replace"), () => this.#send(this.#replacement));
    onSingleClick(byId("cancel-upload"), () => this.#upload.abort());
    addEventListener("beforeunload", (event) => this.#upload && event.preventDefault());
  }

  /** For a dropped file. */
  take(file) {
    const transfer = new DataTransfer();
    transfer.items.add(file);
    byId("entry-file").files = transfer.files;
    byId("store").open = byId("replace").hidden = true;
    this.#chosen();
    byId("upload").focus();
  }

  #chosen() {
    const [file] = byId("entry-file").files;
    byId("entry-name").value = entryNameFor(file?.name ?? "");
    byId("tensor-name").value = "";
    // What is wrong with a file is for the upload to say.
    this.#ownNames = file ? namesIn(file).catch(() => []) : null;
    this.#sayNames();
  }

  get #tensorName() {
    return byId("tensor-name").value.trim() || variableFor(byId("entry-name").value.trim());
  }

  async #sayNames() {
    const asked = this.#ownNames;
    const own = await asked;
    if (asked !== this.#ownNames || this.#upload) return;
    byId("tensor-name").placeholder = this.#tensorName;
    byId("tensor-naming").hidden = !asked || own !== null;
    const names = own ?? [this.#tensorName];
    say(asked && names.length ? readAs(names).replace(" read ", " will read ") : "");
  }

  async #submit() {
    const [name, [file]] = [byId("entry-name").value.trim(), byId("entry-file").files];
    const tensorName = this.#tensorName;
    const own = await this.#ownNames;
    const contents = own ? file : { [tensorName]: file };
    const names = own ?? [tensorName];
    this.#send({ name, file, contents, names, conditions: { ifNoneMatch: "*" } });
  }

  #setUpload(upload) {
    this.#upload = upload;
    byId("upload").disabled = upload !== null;
    byId("cancel-upload").hidden = upload === null;
  }

  /** Only the version that the warning describes is replaced. */
  async #offerToReplace(upload, signal) {
    let conditions = {};
    try {
      const entry = await service().store.describe(upload.name, { signal });
      conditions = { ifMatch: entry.version };
      say(replacementWarning(entry, upload.names));
    } catch (error) {
      if (error.code !== "STORE_DAMAGED") throw error;
      say(
        `There is already an entry named ${upload.name}. It cannot be read, so none of it is kept.`,
      );
    }
    this.#replacement = { ...upload, conditions };
    byId("replace").hidden = false;
  }

  async #send(upload) {
    const { name, file, contents, conditions } = upload;
    this.#setUpload(new AbortController());
    const { signal } = this.#upload;
    byId("replace").hidden = true;
    say(`Uploading ${sizeText(file.size)}…`);
    await service()
      .store.put(name, contents, { ...conditions, signal, timeoutMs: Infinity })
      .then(({ tensors }) => say(`Stored ${name}. ${readAs(Object.keys(tensors))}`))
      .catch((error) => {
        if (error.code !== "VERSION_MISMATCH") return blameChangedFile([file], error);
        return this.#offerToReplace(upload, signal);
      })
      .catch((error) => {
        const cancelled = "Cancelled. The list shows whether it had arrived.";
        say(signal.aborted ? cancelled : asProblem(error).message);
      });
    this.#setUpload(null);
    await this.#onStored(name);
  }
}
