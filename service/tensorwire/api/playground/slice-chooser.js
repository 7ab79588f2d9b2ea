// Chooses which plane of a tensor is shown: two axes to draw, and a position on each other one.

import { element, select } from "./dom.js";
import { Plane } from "./plane.js";

// Images keep up to this many channels on their last axis.
const MOST_CHANNELS = 4;

/** The last two axes, or the height and width of what looks like images. */
function usualAxes(shape) {
  const [height, width, channels] = shape.slice(-3);
  const areImages = channels <= MOST_CHANNELS && Math.min(height, width) > MOST_CHANNELS;
  const last = shape.length - (areImages ? 2 : 1);
  return [last - 1, last];
}

export class SliceChooser {
  /** `earlier` is the chooser of a tensor that this one replaces. What the user chose there stays. */
  constructor(tensor, earlier, onChange) {
    const { shape } = tensor;
    Object.assign(this, { tensor, onChange });
    const kept = earlier?.fixed.length === shape.length ? earlier : null;
    this.axesWereChosen = kept?.axesWereChosen ?? false;
    this.drawn = this.axesWereChosen ? [...kept.drawn] : usualAxes(shape);
    this.fixed = shape.map((length, axis) => Math.min(kept?.fixed[axis] ?? 0, length - 1));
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
        this.axesWereChosen = true;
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
    const bounds = { min: 0, max, value: this.fixed[axis] };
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
