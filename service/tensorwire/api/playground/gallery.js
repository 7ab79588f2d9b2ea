// Several tensors on show.

import { darkScheme } from "./colors.js";
import { button } from "./dom.js";
import { TensorView } from "./tensor-view.js";

// A pipeline may return a thousand tensors; drawing them all at once would freeze the page.
const PAGE_SIZE = 12;

export class Gallery {
  #views = [];
  /** By label, the latest view that had elements. It outlasts an error, and so its slice does. */
  #latest = new Map();

  constructor(root, { exportable = false } = {}) {
    Object.assign(this, { root, exportable });
    darkScheme.addEventListener("change", () => this.#views.forEach((view) => view.draw()));
  }

  clear() {
    this.show([]);
    this.#latest.clear();
  }

  #newView(label, tensor) {
    const { exportable } = this;
    const view = new TensorView(label, tensor, { earlier: this.#latest.get(label), exportable });
    if (view.chooser) this.#latest.set(label, view);
    return view;
  }

  /** `entries` are [label, tensor]. */
  show(entries, most = PAGE_SIZE) {
    const earlier = this.#views;
    this.#views = entries.slice(0, most).map(([label, tensor], index) => {
      const same = earlier[index]?.label === label && earlier[index].tensor === tensor;
      return same ? earlier[index] : this.#newView(label, tensor);
    });
    for (const view of earlier) if (!this.#views.includes(view)) view.stop();
    const nodes = this.#views.map(({ root }) => root);
    if (entries.length > most) {
      const more = () => this.show(entries, most + PAGE_SIZE);
      nodes.push(button(`Show more (${entries.length - most} left)`, more));
    }
    // Moving a node that stays would take the focus from it.
    for (const child of [...this.root.children]) if (!nodes.includes(child)) child.remove();
    nodes.forEach((node, index) => {
      if (this.root.children[index] !== node)
        this.root.insertBefore(node, this.root.children[index] ?? null);
    });
  }
}
