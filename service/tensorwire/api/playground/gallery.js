// A column of tensors.

import { darkScheme } from "./colors.js";
import { button } from "./dom.js";
import { TensorView } from "./tensor-view.js";

// A pipeline may return a thousand tensors; drawing them all at once would freeze the page.
const PAGE_SIZE = 12;

export class Gallery {
  #views = [];

  constructor(root) {
    this.root = root;
    darkScheme.addEventListener("change", () => this.#views.forEach((view) => view.draw()));
  }

  /** `entries` are [label, tensor]. A tensor that is already on show keeps its slice. */
  show(entries, most = PAGE_SIZE) {
    const earlier = this.#views;
    this.#views = entries.slice(0, most).map(([label, tensor], index) => {
      const same = earlier[index]?.label === label && earlier[index].tensor === tensor;
      return same ? earlier[index] : new TensorView(label, tensor);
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
