// Lists the server's stored entries.

import { service } from "./api.js";
import { button, byId, element, showMessage, sizeText } from "./dom.js";
import { EntryDetails } from "./entry-details.js";
import { asProblem } from "./problem.js";
import { UploadForm } from "./upload-form.js";

export class StorePanel {
  #page;
  #listing = new AbortController();
  /** Of the one entry that is unfolded. */
  #details = null;

  /** `page` has `use(name)`, `changed(name)`, and `readCall()` for the form that is open. */
  constructor(page) {
    this.#page = page;
    this.uploadForm = new UploadForm((name) => this.#changed(name));
    byId("store").ontoggle = () => this.refresh();
  }

  async #changed(name) {
    await Promise.all([this.refresh(), this.#page.changed(name)]);
  }

  async refresh() {
    if (!byId("store").open) return;
    this.#listing.abort();
    const { signal } = (this.#listing = new AbortController());
    try {
      const entries = await service().store.list({ signal });
      if (!entries.some(({ name }) => name === this.#details?.name)) this.#details = null;
      byId("entries").replaceChildren(...entries.map((entry) => this.#row(entry)));
      showMessage(byId("store-note"), entries.length ? "" : "Nothing is stored yet.");
      await this.#details?.load();
    } catch (error) {
      if (signal.aborted) return;
      byId("entries").replaceChildren();
      showMessage(byId("store-note"), asProblem(error).message);
    }
  }

  #unfold(name, row) {
    this.#details?.root.remove();
    const { readCall } = this.#page;
    this.#details = name && new EntryDetails(name, readCall, () => this.#changed(name));
    for (const toggle of byId("entries").querySelectorAll("[aria-expanded]")) {
      toggle.ariaExpanded = String(name !== null && row.contains(toggle));
    }
    row.append(this.#details?.root ?? "");
    this.#details?.load();
  }

  #row({ name, size_bytes: bytes }) {
    const isUnfolded = () => this.#details?.name === name;
    const toggle = button(name, () => this.#unfold(isUnfolded() ? null : name, row), {
      className: "quiet name",
      ariaLabel: `Manage ${name}`,
      ariaExpanded: String(isUnfolded()),
    });
    const use = () => {
      if (!isUnfolded()) this.#unfold(name, row);
      this.#page.use(name);
    };
    const heading = element(
      "div",
      { className: "heading" },
      toggle,
      element("span", { className: "hint" }, sizeText(bytes)),
      button("Use", use, { ariaLabel: `Use ${name}` }),
    );
    const row = element("li", {}, heading, isUnfolded() && this.#details.root);
    return row;
  }
}
