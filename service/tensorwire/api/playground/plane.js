// The two-dimensional slice of a tensor that is on show.

import { stridesOf } from "./tensor.js";

const ELEMENTS_BETWEEN_PAUSES = 1 << 18;

export class Plane {
  /** An axis that the tensor lacks is negative. `fixed` has a position on each of the others. */
  constructor(tensor, rowAxis, columnAxis, fixed) {
    const strides = stridesOf(tensor.shape);
    Object.assign(this, { tensor, rowAxis, columnAxis, fixed });
    this.rows = tensor.shape[rowAxis] ?? 1;
    this.columns = tensor.shape[columnAxis] ?? 1;
    this.rowStride = strides[rowAxis] ?? 0;
    this.columnStride = strides[columnAxis] ?? 0;
    this.start = this.indexAt(0, 0).reduce((sum, at, axis) => sum + at * strides[axis], 0);
  }

  indexAt(row, column) {
    return this.fixed.map((at, axis) =>
      axis === this.rowAxis ? row : axis === this.columnAxis ? column : at,
    );
  }

  valueAt(row, column) {
    return this.tensor.data[this.start + row * this.rowStride + column * this.columnStride];
  }

  /** The [row, column] of a block's first NaN, or else of its element farthest from zero. */
  #standout(top, left, bottom, right) {
    const { start, rowStride, columnStride } = this;
    const { data } = this.tensor;
    let [bestRow, bestColumn, greatest] = [top, left, -1];
    for (let row = top; row < bottom; row++) {
      let at = start + row * rowStride + left * columnStride;
      for (let column = left; column < right; column++, at += columnStride) {
        const magnitude = Math.abs(Number(data[at]));
        if (magnitude <= greatest) continue;
        if (magnitude !== magnitude) return [row, column];
        greatest = magnitude;
        bestRow = row;
        bestColumn = column;
      }
    }
    return [bestRow, bestColumn];
  }

  /**
   * One element to stand for each block of a `down` × `across` grid. An average would hide a lone
   * NaN or outlier. It pauses often so that the page can respond, and gives null once aborted.
   */
  async standouts(down, across, signal) {
    const edge = (block, blocks, length) => Math.ceil((block * length) / blocks);
    const found = [];
    let work = 0;
    for (let y = 0; y < down; y++) {
      const [top, bottom] = [edge(y, down, this.rows), edge(y + 1, down, this.rows)];
      for (let x = 0; x < across; x++) {
        const [left, right] = [edge(x, across, this.columns), edge(x + 1, across, this.columns)];
        found.push(this.#standout(top, left, bottom, right));
        work += (bottom - top) * (right - left);
        if (work < ELEMENTS_BETWEEN_PAUSES) continue;
        work = 0;
        await new Promise((resume) => setTimeout(resume));
        if (signal.aborted) return null;
      }
    }
    return found;
  }
}
