// A part of a plane, as a table of its values.

import { cssColor, inkOn, markOf } from "./colors.js";
import { element } from "./dom.js";
import { exactText, fittedText, listText } from "./tensor.js";

const TABLE_CHARACTERS = 46;

const numbersFrom = (start, count) => Array.from({ length: count }, (_, index) => start + index);

function captionOf(plane, { top, left, rows, columns }) {
  const span = (first, count) => (count > 1 ? `${first}:${first + count}` : first);
  const index = plane.indexAt(span(top, rows), span(left, columns));
  return element("caption", {}, `The values at ${listText(index)}`);
}

/**
 * `{node, cellAt(event), highlight(row, column)}`. If it is not the whole plane, it is numbered.
 * With no `scale`, it has no colours.
 */
export function numberTable(plane, scale, part) {
  const { top, left, rows, columns } = part;
  const { dtype } = plane.tensor;
  const room = Math.floor(TABLE_CHARACTERS / columns) - 2;
  const numbered = rows < plane.rows || columns < plane.columns;
  const hasRows = numbered && plane.rowAxis >= 0;
  const heading = (number) => element("th", {}, String(number));
  const cellFor = (row, column) => {
    const value = plane.valueAt(row, column);
    const cell = element("td", { title: exactText(dtype, value) }, fittedText(dtype, value, room));
    const color = markOf(value)?.color ?? scale?.colorOf(value);
    cell.className = markOf(value) ? "marked" : color ? "" : "plain";
    if (!color) return cell;
    Object.assign(cell.style, { backgroundColor: cssColor(color), color: inkOn(color) });
    return cell;
  };
  const across = numbersFrom(left, columns);
  const cells = numbersFrom(top, rows).map((row) => across.map((column) => cellFor(row, column)));
  const node = element(
    "table",
    {},
    numbered && captionOf(plane, part),
    numbered && element("tr", {}, hasRows && heading(""), ...across.map(heading)),
    ...cells.map((line, index) => element("tr", {}, hasRows && heading(top + index), ...line)),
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
