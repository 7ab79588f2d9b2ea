// Shows the call as code, and copies it.

import { hasKey } from "./api.js";
import { bodyOf } from "./body.js";
import { byId, element } from "./dom.js";
import { BODY_FILE, curl, javascript, python } from "./snippets.js";

const WRITERS = { curl, Python: python, JavaScript: javascript };
// Well under what a shell takes as one argument.
const LONGEST_INLINE_BODY = 16_000;

export class CodePanel {
  #language = "curl";
  #request = null;
  #latestCall = null;

  /** `catchUp` takes in any edit that is not shown yet, so that old code is never copied. */
  constructor(catchUp) {
    for (const language of Object.keys(WRITERS)) {
      const checked = language === this.#language;
      const radio = element("input", { type: "radio", name: "language", checked });
      radio.onchange = () => {
        this.#language = language;
        this.#draw();
      };
      byId("languages").append(element("label", {}, radio, language));
    }
    byId("copy").onclick = () => catchUp().then(() => this.#request && this.#copy());
    byId("download").onclick = () => catchUp().then(() => this.#request && this.#download());
  }

  /** `call` is null while the form has errors. */
  async show(call) {
    this.#latestCall = call;
    const blob = call && bodyOf(call.fields);
    const body = blob && blob.size <= LONGEST_INLINE_BODY ? await blob.text() : null;
    if (call !== this.#latestCall) return;
    this.#request = call && { call, blob, body };
    this.#draw();
  }

  #draw() {
    const request = this.#request;
    byId("snippet").textContent = request
      ? WRITERS[this.#language](request.call, { body: request.body, keyed: hasKey() })
      : "The code appears once the request has no errors.";
    byId("copy").disabled = !request;
    byId("download").hidden = !request || request.body !== null || this.#language === "Python";
    byId("copied").textContent = "";
  }

  async #copy() {
    try {
      await navigator.clipboard.writeText(byId("snippet").textContent);
      byId("copied").textContent = "Copied";
    } catch {
      // Browsers keep the clipboard from pages on plain HTTP, localhost apart.
      getSelection().selectAllChildren(byId("snippet"));
      byId("copied").textContent = "Selected: press Ctrl+C";
    }
  }

  #download() {
    const href = URL.createObjectURL(this.#request.blob);
    element("a", { href, download: BODY_FILE }).click();
    URL.revokeObjectURL(href);
  }
}
