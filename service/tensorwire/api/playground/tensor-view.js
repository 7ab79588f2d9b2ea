// One tensor on show: its dtype and shape, heat map, legend, and the exact value under the cursor.

import { MARKS, colorScale, cssColor } from "./colors.js";
import { element, showMessage } from "./dom.js";
import { exportBar } from "./export.js";
import { heatMap } from "./heat-map.js";
import { numberTable } from "./number-table.js";
import { SliceChooser } from "./slice-chooser.js";
import { asPairs, exactText, factsText, fittedText, listText, rangeOf } from "./tensor.js";

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const LEGEND_CHARACTERS = 12;
// A plane up to this size is one table. A larger one is a picture, with a page of its numbers.
const [TABLE_ROWS, TABLE_COLUMNS] = [16, 12];
const PAGE = [6, 8];
// A table with more takes a whole row of the gallery.
const NARROW_COLUMNS = 4;

function legendParts(dtype, { min, max, counts }, scale) {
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
  #overflow = new ResizeObserver(() => this.#showCue());
  /** `{plane, scale, picture, table}`. A small plane has no picture. */
  #shown = null;
  #cell = null;

  /** `tensor` is null if it could not be read. `earlier` is the view that this one replaces. */
  constructor(label, tensor, { earlier, exportable }) {
    Object.assign(this, { label, tensor, drawn: tensor && asPairs(tensor) });
    const caption = element("figcaption", {}, element("span", { className: "name" }, label));
    this.root = element("figure", { className: "tensor", ariaLabel: label }, caption);
    if (tensor) {
      const pairs = this.drawn === tensor ? "" : ", with a last axis of real and imaginary";
      caption.append(" ", element("span", { className: "facts" }, factsText(tensor) + pairs));
      if (exportable) caption.append(exportBar(label, tensor));
    }
    const blank = tensor ? "No elements" : "Nothing to show yet";
    if (tensor?.data.length) this.#build(earlier);
    else this.root.append(element("p", { className: "blank" }, blank));
  }

  #build(earlier) {
    this.#cell = earlier?.#cell ?? null;
    this.range = rangeOf(this.drawn.data);
    this.chooser = new SliceChooser(this.drawn, earlier?.chooser, () => this.draw());
    this.pictureBox = element("div");
    this.tableBox = element("div", { className: "numbers" });
    this.plot = element(
      "div",
      {
        className: "plot",
        tabIndex: 0,
        role: "application",
        ariaLabel: `Values of ${this.label}; the arrow keys read them`,
        onkeydown: (event) => this.#move(event),
        onfocus: () => this.#select(this.#cell ?? [0, 0]),
        onpointermove: (event) => this.#select(this.#cellAt(event)),
        onpointerdown: (event) => this.#select(this.#cellAt(event), { follow: true }),
      },
      this.pictureBox,
      this.tableBox,
    );
    this.cue = element("p", { className: "cue", hidden: true });
    this.legend = element("div", { className: "legend" });
    this.readout = element("p", { className: "readout", ariaLive: "polite" });
    this.root.append(this.plot, this.cue, this.legend, this.readout, this.chooser.root ?? "");
    this.#overflow.observe(this.tableBox);
    this.draw();
  }

  async draw() {
    if (!this.plot) return;
    this.#drawing.abort();
    const { signal } = (this.#drawing = new AbortController());
    const { plane } = this.chooser;
    const scale = colorScale(this.range);
    const small = plane.rows <= TABLE_ROWS && plane.columns <= TABLE_COLUMNS;
    this.root.classList.toggle("wide", !small || plane.columns > NARROW_COLUMNS);
    this.legend.replaceChildren(...legendParts(this.drawn.dtype, this.range, scale));
    this.plot.ariaBusy = "true";
    const picture = await (small ? null : heatMap(plane, scale, signal));
    if (signal.aborted) return;
    this.#shown = { plane, scale, picture };
    this.pictureBox.replaceChildren(picture?.node ?? "");
    this.#drawTable(this.#within(this.#cell ?? [0, 0]));
    this.plot.ariaBusy = "false";
    const rounded = this.tableBox.textContent.includes("≈");
    const note = picture?.note ?? (rounded ? "Point at a cell for its exact value." : "");
    this.readout.replaceChildren(element("span", { className: "hint" }, note));
    this.#select(this.#cell);
  }

  stop() {
    this.#drawing.abort();
    this.#overflow.disconnect();
  }

  /** All of a small plane, or else the page of numbers that holds a cell. */
  #drawTable([row, column]) {
    const { plane, scale, picture } = this.#shown;
    const [height, width] = picture ? PAGE : [plane.rows, plane.columns];
    const [top, left] = [row - (row % height), column - (column % width)];
    const rows = Math.min(height, plane.rows - top);
    const columns = Math.min(width, plane.columns - left);
    this.#shown.table = numberTable(plane, scale, { top, left, rows, columns });
    this.tableBox.replaceChildren(this.#shown.table.node);
    this.#showCue();
  }

  #showCue() {
    const { scrollWidth, clientWidth } = this.tableBox;
    const cues = [
      scrollWidth > clientWidth + 1 && "More columns → scroll the table sideways.",
      this.#shown?.picture && "Click the picture, or use the arrow keys, for other numbers.",
    ];
    showMessage(this.cue, cues.filter(Boolean).join(" "));
  }

  #cellAt(event) {
    return this.#shown && (this.#shown.table.cellAt(event) ?? this.#shown.picture?.cellAt(event));
  }

  #within(cell) {
    const { rows, columns } = this.#shown.plane;
    return cell.map((at, side) => Math.max(0, Math.min(at, [rows, columns][side] - 1)));
  }

  #move(event) {
    if (!this.#shown || !this.#cell || event.altKey) return;
    const stride = event.shiftKey ? 10 : 1;
    const stepped = MOVES[event.key]?.map((step, side) => this.#cell[side] + step * stride);
    const target = stepped ?? { Home: [0, 0], End: [Infinity, Infinity] }[event.key];
    if (!target) return;
    event.preventDefault();
    this.#select(target, { follow: true }).scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  /** Gives the table's cell. With `follow`, the table turns to the page that holds it. */
  #select(cell, { follow = false } = {}) {
    if (!cell || !this.#shown) return null;
    const { plane, picture } = this.#shown;
    this.#cell = this.#within(cell);
    const index = plane.indexAt(...this.#cell);
    const value = exactText(this.drawn.dtype, plane.valueAt(...this.#cell));
    this.readout.textContent = `${this.label}${index.length ? listText(index) : ""} = ${value}`;
    picture?.highlight(...this.#cell);
    if (follow && !this.#shown.table.highlight(...this.#cell)) this.#drawTable(this.#cell);
    return this.#shown.table.highlight(...this.#cell);
  }
}
