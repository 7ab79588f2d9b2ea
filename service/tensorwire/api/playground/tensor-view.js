// One tensor on show: its dtype and shape, heat map, legend, and the exact value under the cursor.

import { MARKS, colorScale, cssColor } from "./colors.js";
import { element } from "./dom.js";
import { heatMap } from "./heat-map.js";
import { SliceChooser } from "./slice-chooser.js";
import { asPairs, exactText, fittedText, listText } from "./tensor.js";

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const LEGEND_CHARACTERS = 12;

function legendParts({ dtype, range: { min, max, counts } }, scale) {
  const parts = [];
  const end = (value) =>
    element(
      "span",
      { title: exactText(dtype, value) },
      fittedText(dtype, value, LEGEND_CHARACTERS),
    );
  if (min !== max) {
    const bar = element("span", { className: "ramp" });
    bar.style.backgroundImage = scale.gradient();
    parts.push(element("div", { className: "scale" }, end(min), bar, end(max)));
  } else if (min !== null) {
    const swatch = element("span", { className: "swatch" });
    swatch.style.backgroundColor = cssColor(scale.colorOf(min));
    parts.push(element("div", {}, swatch, end(min)));
  }
  for (const [kind, { label, glyph, color }] of Object.entries(MARKS)) {
    if (counts[kind] === 0) continue;
    const swatch = element("span", { className: "swatch", ariaHidden: "true" }, glyph);
    swatch.style.backgroundColor = cssColor(color);
    parts.push(element("div", {}, swatch, `${counts[kind].toLocaleString("en")} ${label}`));
  }
  return parts;
}

export class TensorView {
  #drawing = new AbortController();
  #shown = null;
  #cell = null;

  /** `tensor` is null if it could not be read. */
  constructor(label, tensor) {
    Object.assign(this, { label, tensor, drawn: tensor && asPairs(tensor) });
    const caption = element("figcaption", {}, element("span", { className: "name" }, label));
    this.root = element("figure", { className: "tensor", ariaLabel: label }, caption);
    if (tensor) {
      const pairs = this.drawn === tensor ? "" : ", with a last axis of real and imaginary";
      const facts = `${tensor.dtype} ${listText(tensor.shape)}${pairs}`;
      caption.append(" ", element("span", { className: "facts" }, facts));
    }
    if (tensor?.values.length) this.#build();
    else
      this.root.append(
        element("p", { className: "blank" }, tensor ? "No elements" : "Nothing to show yet"),
      );
  }

  #build() {
    this.chooser = new SliceChooser(this.drawn, () => this.draw());
    this.plot = element("div", {
      className: "plot",
      tabIndex: 0,
      role: "application",
      ariaLabel: `Values of ${this.label}; the arrow keys read them`,
      onkeydown: (event) => this.#move(event),
      onfocus: () => this.#select(this.#cell ?? [0, 0]),
    });
    this.plot.onpointermove = this.plot.onpointerdown = (event) =>
      this.#select(this.#shown?.cellAt(event));
    this.legend = element("div", { className: "legend" });
    this.readout = element("p", { className: "readout", ariaLive: "polite" });
    this.root.append(this.plot, this.legend, this.readout, this.chooser.root ?? "");
    this.draw();
  }

  async draw() {
    if (!this.plot) return;
    this.stop();
    const { signal } = (this.#drawing = new AbortController());
    const { plane } = this.chooser;
    const scale = colorScale(this.drawn.range);
    this.legend.replaceChildren(...legendParts(this.drawn, scale));
    this.plot.ariaBusy = "true";
    const map = await heatMap(plane, scale, signal);
    if (signal.aborted) return;
    this.#shown = { ...map, plane };
    this.plot.replaceChildren(map.node);
    this.plot.ariaBusy = "false";
    this.readout.replaceChildren(element("span", { className: "hint" }, map.note));
    this.#select(this.#cell);
  }

  stop() {
    this.#drawing.abort();
  }

  #move(event) {
    if (!this.#shown || !this.#cell || event.altKey) return;
    const { rows, columns } = this.#shown.plane;
    const stride = event.shiftKey ? 10 : 1;
    const stepped = MOVES[event.key]?.map((step, side) => this.#cell[side] + step * stride);
    const target = stepped ?? { Home: [0, 0], End: [rows, columns] }[event.key];
    if (!target) return;
    event.preventDefault();
    this.#select(target).scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  #select(cell) {
    if (!cell || !this.#shown) return null;
    const { plane, highlight } = this.#shown;
    const limits = [plane.rows, plane.columns];
    this.#cell = cell.map((at, side) => Math.max(0, Math.min(at, limits[side] - 1)));
    const index = plane.indexAt(...this.#cell);
    const value = exactText(this.drawn.dtype, plane.valueAt(...this.#cell));
    this.readout.textContent = `${this.label}${index.length ? listText(index) : ""} = ${value}`;
    return highlight(...this.#cell);
  }
}
