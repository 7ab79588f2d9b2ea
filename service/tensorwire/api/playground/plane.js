// The two-dimensional slice of a tensor that is on show.

import { stridesOf } from "./tensor.js";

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

  /** The same plane, at another position on an axis that is not drawn. */
  at(axis, position) {
    return new Plane(this.tensor, this.rowAxis, this.columnAxis, this.fixed.with(axis, position));
  }
}
