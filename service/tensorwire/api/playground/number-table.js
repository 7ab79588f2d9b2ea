// A part of a plane, as a table of its values.

import { cssColor, inkOn, markOf } from "./colors.js";
import { element } from "./dom.js";
import { exactText, fittedText } from "./tensor.js";

const TABLE_CHARACTERS = 46;

const numbersFrom = (start, count) => Array.from({ length: count }, (_, index) => start + index);

/** `{node, cellAt(event), highlight(row, column)}`. If it is not the whole plane, it is numbered. */
export function numberTable(plane, scale, { top = 0, left = 0, rows, columns }) {
  const { dtype } = plane.tensor;
  const room = Math.floor(TABLE_CHARACTERS / columns) - 2;
  const numbered = rows < plane.rows || columns < plane.columns;
  const heading = (number) => element("th", {}, String(number));
  const cellFor = (row, column) => {
    const value = plane.valueAt(row, column);
    const color = scale.colorOf(value);
    const cell = element("td", { title: exactText(dtype, value) }, fittedText(dtype, value, room));
    cell.classList.toggle("marked", markOf(value) !== null);
    Object.assign(cell.style, { backgroundColor: cssColor(color), color: inkOn(color) });
    return cell;
  };
  const across = numbersFrom(left, columns);
  const cells = numbersFrom(top, rows).map((row) => across.map((column) => cellFor(row, column)));
  const node = element(
    "table",
    {},
    numbered && element("tr", {}, heading(""), ...across.map(heading)),
    ...cells.map((line, index) => element("tr", {}, numbered && heading(top + index), ...line)),
  );
  return {
    node,
    cellAt({ target }) {
      const row = cells.findIndex((line) => line.includes(target));
      return row < 0 ? null : [top + row, left + cells[row].indexOf(target)];
    },
    /** Undefined if that cell is not in the table. */
    highlight(row, column) {
      node.querySelector(".current")?.classList.remove("current");
      const cell = cells[row - top]?.[column - left];
      cell?.classList.add("current");
      return cell;
    },
  };
}
