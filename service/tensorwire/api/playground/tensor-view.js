// One tensor on show: its dtype and shape, picture, legend, and the exact value under the cursor.

import { MARKS, colorScale, cssColor } from "./colors.js";
import { button, element, select, showMessage } from "./dom.js";
import { exportBar } from "./export.js";
import { numberTable } from "./number-table.js";
import { picturesOf } from "./pictures.js";
import { SliceChooser } from "./slice-chooser.js";
import { asPairs, exactText, factsText, fittedText, listText, rangeOf } from "./tensor.js";

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const PICTURE_CUE = "Click the picture, or use the arrow keys, for other values.";
const TEXT_CUE = "Use the arrow keys for other values.";
const LEGEND_CHARACTERS = 12;
// A plane up to this size is one table. A larger one is a picture, with a page of its numbers.
const [TABLE_ROWS, TABLE_COLUMNS] = [16, 12];
const PAGE = [6, 8];
// A table with more takes a whole row of the gallery.
const NARROW_COLUMNS = 4;

/** With no `scale`, the range is given in words. */
function legendParts(dtype, { min, max, counts }, scale) {
  const parts = [];
  const end = (value) =>
    element(
      "span",
      { title: exactText(dtype, value) },
      fittedText(dtype, value, LEGEND_CHARACTERS),
    );
  if (!scale) {
    if (min !== null) parts.push(element("div", {}, "from", end(min), "to", end(max)));
  } else if (min !== max) {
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
  #resizing = new ResizeObserver(() => this.#resized());
  /** `{plane, scale, picture, table, paged, width}`. A small plane has no picture, nor has text. */
  #shown = null;
  #cell = null;
  /** The picture that the user asked for, and the area that they zoomed in on. */
  #pictureName = null;
  #zoom = null;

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
    this.#pictureName = earlier?.#pictureName ?? null;
    const { dtype, data, range } = this.drawn;
    this.range = dtype === "string" ? null : (range ?? rangeOf(data));
    this.chooser = new SliceChooser(this.drawn, earlier?.chooser, () => this.draw());
    this.pictureBox = element("div", { className: "pictures" });
    this.pictureBox.ondblclick = () => this.#zoomTo(null);
    this.pictureBar = element("div", { className: "picture-bar", hidden: true });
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
    this.root.append(this.pictureBar, this.plot, this.cue, this.legend, this.readout);
    this.root.append(this.chooser.root ?? "");
    this.#resizing.observe(this.tableBox);
    this.draw();
  }

  #resized() {
    const { picture, width } = this.#shown ?? {};
    if (picture && width !== this.pictureBox.clientWidth) this.draw();
    this.#showCue();
  }

  #zoomTo(area) {
    this.#zoom = area && { area, axes: String(this.chooser.drawn) };
    if (area) this.#cell = [area.top, area.left];
    this.draw();
  }

  /** Gives the picture with its `name`, and those of the others that suit the plane. */
  async #drawPicture(plane, scale, signal) {
    const pictures = picturesOf(plane, this.range, scale);
    const names = Object.keys(pictures);
    const name = names.includes(this.#pictureName) ? this.#pictureName : names[0];
    if (this.#zoom?.axes !== String(this.chooser.drawn)) this.#zoom = null;
    const area = this.#zoom?.area ?? { top: 0, left: 0, rows: plane.rows, columns: plane.columns };
    const onZoom = (smaller) => this.#zoomTo(smaller);
    // By then the view is on the page, and has a width.
    await null;
    const frame = { plane, area, box: this.pictureBox, signal, onZoom };
    return { ...(await pictures[name](frame)), name, names };
  }

  #showPictureBar({ note, name, names }) {
    const hadFocus = this.pictureBar.contains(document.activeElement);
    const menu = Object.assign(select(names, name), { ariaLabel: `Show ${this.label} as` });
    menu.onchange = () => {
      this.#pictureName = menu.value;
      this.#zoomTo(null);
    };
    this.pictureBar.replaceChildren(
      element("span", { className: "hint" }, `${note} Drag to zoom in.`.trim()),
      this.#zoom ? button("Zoom out", () => this.#zoomTo(null)) : "",
      names.length > 1 ? menu : "",
    );
    if (hadFocus) (names.length > 1 ? menu : this.plot).focus();
  }

  async draw() {
    if (!this.plot) return;
    this.#drawing.abort();
    const { signal } = (this.#drawing = new AbortController());
    const { plane } = this.chooser;
    const colors = this.range && colorScale(this.range);
    const paged = plane.rows > TABLE_ROWS || plane.columns > TABLE_COLUMNS;
    this.root.classList.toggle("wide", paged || plane.columns > NARROW_COLUMNS);
    this.plot.ariaBusy = "true";
    const drawing = paged && colors ? this.#drawPicture(plane, colors, signal) : null;
    const picture = await drawing?.catch((error) => signal.aborted || Promise.reject(error));
    if (signal.aborted) return picture?.chart?.destroy();

    // Colours that the picture does not use would only mislead.
    const scale = !picture || picture.name.startsWith("heat map") ? colors : null;
    this.#shown?.picture?.chart.destroy();
    this.#shown = { plane, scale, picture, paged, width: this.pictureBox.clientWidth };
    this.pictureBox.replaceChildren(picture?.chart.node ?? "");
    this.pictureBar.hidden = !picture;
    if (picture) this.#showPictureBar(picture);
    const legend = this.range ? legendParts(this.drawn.dtype, this.range, scale) : [];
    this.legend.replaceChildren(...legend);
    // A picture's scale stands right beneath it.
    if (picture) this.pictureBox.after(this.legend);
    else this.cue.after(this.legend);
    this.#drawTable(this.#within(this.#cell ?? [0, 0]));
    this.plot.ariaBusy = "false";
    const note = this.tableBox.textContent.includes("≈")
      ? "Point at a cell for its exact value."
      : "";
    this.readout.replaceChildren(element("span", { className: "hint" }, note));
    this.#select(this.#cell);
  }

  stop() {
    this.#drawing.abort();
    this.#resizing.disconnect();
    this.#shown?.picture?.chart.destroy();
  }

  /** All of a small plane, or else the page of numbers that holds a cell. */
  #drawTable([row, column]) {
    const { plane, scale, paged } = this.#shown;
    const [height, width] = paged ? PAGE : [plane.rows, plane.columns];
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
      this.#shown?.paged && (this.#shown.picture ? PICTURE_CUE : TEXT_CUE),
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
