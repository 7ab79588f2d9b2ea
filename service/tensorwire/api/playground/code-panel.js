// Shows the call as code, and copies it.

import { curl } from "./curl-snippet.js";
import { byId, radioGroup } from "./dom.js";
import { copyAndSay, saveFile } from "./export.js";
import { javascript } from "./javascript-snippet.js";
import { currentKey } from "./key.js";
import { python } from "./python-snippet.js";

/** Each gives `{text}`, and `attachment`, `{name, pieces()}`, if the code reads a file to save. */
const WRITERS = { curl, Python: python, JavaScript: javascript };

export class CodePanel {
  #language = "curl";
  #call = null;
  #snippet = null;

  /** `catchUp` takes in any edit that is not shown yet, so that old code is never copied. */
  constructor(catchUp) {
    radioGroup(byId("languages"), Object.keys(WRITERS), (language) => {
      this.#language = language;
      this.show(this.#call);
    });
    byId("copy").onclick = async () => {
      await catchUp();
      if (this.#snippet) copyAndSay(this.#snippet.text, byId("copied"));
    };
    byId("download").onclick = async () => {
      await catchUp();
      const attachment = this.#snippet?.attachment;
      if (attachment) saveFile(attachment.name, attachment.pieces());
    };
  }

  /** `call` is null while the form cannot be read. */
  show(call) {
    this.#call = call;
    this.#snippet = call && WRITERS[this.#language](call, currentKey() !== "");
    const { text = "The code appears once every field has been read.", attachment } =
      this.#snippet ?? {};
    byId("snippet").textContent = text;
    byId("copy").disabled = !call;
    Object.assign(byId("download"), {
      hidden: !attachment,
      textContent: `Save ${attachment?.name}`,
    });
    byId("copied").textContent = "";
  }
}
