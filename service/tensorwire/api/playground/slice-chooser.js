// Chooses which plane of a tensor is shown: two axes to draw, and a position on each other one.

import { element, select } from "./dom.js";
import { Plane } from "./plane.js";

export class SliceChooser {
  constructor(tensor, onChange) {
    const { shape } = tensor;
    Object.assign(this, { tensor, onChange });
    this.drawn = [shape.length - 2, shape.length - 1];
    this.fixed = shape.map(() => 0);
    this.root = shape.length > 2 ? this.#controls() : null;
  }

  get plane() {
    return new Plane(this.tensor, ...this.drawn, [...this.fixed]);
  }

  #controls() {
    const names = this.tensor.shape.map((_, axis) => `axis ${axis}`);
    const sliders = names.map((name, axis) => this.#slider(name, axis));
    const menus = this.drawn.map((axis) => select(names, names[axis]));
    const update = () => {
      menus.forEach((menu, side) => (menu.selectedIndex = this.drawn[side]));
      sliders.forEach((slider, axis) => {
        slider.hidden = this.drawn.includes(axis) || this.tensor.shape[axis] === 1;
      });
    };
    menus.forEach((menu, side) => {
      menu.ariaLabel = side ? "columns" : "rows";
      menu.onchange = () => {
        if (this.drawn.includes(menu.selectedIndex)) this.drawn.reverse();
        this.drawn[side] = menu.selectedIndex;
        update();
        this.onChange();
      };
    });
    update();
    const labels = menus.map((menu) => element("label", {}, menu.ariaLabel, menu));
    return element("div", { className: "slices" }, ...sliders, element("div", {}, ...labels));
  }

  #slider(name, axis) {
    const max = this.tensor.shape[axis] - 1;
    const bounds = { min: 0, max, value: 0 };
    const slider = element("input", { type: "range", ...bounds, ariaLabel: `Slice along ${name}` });
    const box = element("input", { type: "number", ...bounds, ariaLabel: `Position on ${name}` });
    slider.oninput = box.oninput = ({ target }) => {
      if (target.value === "" || !target.validity.valid) return;
      slider.value = box.value = this.fixed[axis] = target.valueAsNumber;
      this.onChange();
    };
    box.onchange = () => (box.value = this.fixed[axis]);
    return element("div", {}, element("span", {}, name), slider, box);
  }
}
