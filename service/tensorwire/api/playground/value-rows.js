// Numbers with no brackets: one, a row of them, or rows as a spreadsheet copies and saves them.

import { elementText, explainWord } from "./value-words.js";

const THOUSANDS = /^-?[1-9]\d{0,2},\d{3}$/;

/** Each line that is not blank, as cells of `{word, offset}`. */
function cellsOf(source, separator) {
  const rows = [...source.matchAll(/[^\r\n]+/g)].map(({ 0: line, index }) => {
    const pattern = separator ? new RegExp(`(?<=^|${separator})[^${separator}]*`, "g") : /\S+/g;
    const cells = [...line.matchAll(pattern)].map((cell) => ({
      word: cell[0].trim(),
      offset: index + cell.index,
    }));
    return cells.slice(0, cells.findLastIndex(({ word }) => word !== "") + 1);
  });
  return rows.filter((row) => row.length);
}

/** Between tabs or semicolons, a comma is a decimal point, unless it may mean something else. */
function readDecimalCommas(rows, separator, fail) {
  const cells = rows.flat();
  const withCommas = cells.filter(({ word }) => /^\S*\d,\d\S*$/.test(word));
  if (withCommas.length === 0) return;
  const [{ word, offset }] = withCommas;
  if (separator === ";" && rows.length === 1) {
    fail(
      offset,
      `“${word}” may be one number or two; put each row on a line, or write 1.5 for 1,5`,
    );
  }
  const mayBeThousands = withCommas.every((cell) => THOUSANDS.test(cell.word));
  if (mayBeThousands || cells.some((cell) => cell.word.includes("."))) {
    fail(offset, `the comma in “${word}” may mark decimals or thousands; write 1.5 and 1500`);
  }
  for (const cell of withCommas) cell.word = cell.word.replace(",", ".");
}

const isHeader = (row) => row.every(({ word }) => /^"?\p{L}/u.test(word) && !elementText(word));

export function readRows(source, fail) {
  const separator = ["\t", ";", ","].find((mark) => source.includes(mark));
  const rows = cellsOf(source, separator);
  if (rows.length > 1 && isHeader(rows[0])) rows.shift();
  if (rows.length === 0) fail(0, "there are no values; type or paste some, or open a file");
  if (separator !== ",") readDecimalCommas(rows, separator, fail);
  const texts = rows.map((row) => {
    if (row.length !== rows[0].length) {
      fail(row[0].offset, `this row has ${row.length} values, but the first has ${rows[0].length}`);
    }
    return row.map(({ word, offset }) => {
      if (word === "") fail(offset, "a cell is empty; fill it, with NaN if it has no value");
      return elementText(word) ?? fail(offset, explainWord(word));
    });
  });
  if (texts.length > 1 && texts[0].length > 1) return texts;
  const flat = texts.flat();
  return flat.length === 1 && !separator ? flat[0] : flat;
}
