// Sums up a part of a plane in blocks, each of which a picture draws as one dot.

const ELEMENTS_BETWEEN_PAUSES = 1 << 18;

/** `area` is `{top, left, rows, columns}`. The last blocks along each side may be smaller. */
export class Blocks {
  constructor(plane, area, height, width) {
    Object.assign(this, { plane, area, height, width });
    this.down = Math.ceil(area.rows / height);
    this.across = Math.ceil(area.columns / width);
    const count = this.down * this.across;
    /** Of each block's finite values. */
    this.mean = new Float64Array(count);
    /** Places, as `cellOf` takes them, or -1. `odd` is a NaN's, or else an infinity's. */
    [this.least, this.greatest, this.odd] = [1, 2, 3].map(() => new Float64Array(count));
  }

  cellOf(place) {
    return [Math.floor(place / this.plane.columns), place % this.plane.columns];
  }

  valueIn(place) {
    return this.plane.valueAt(...this.cellOf(place));
  }

  blockAt(row, column) {
    const [y, x] = [(row - this.area.top) / this.height, (column - this.area.left) / this.width];
    return Math.floor(y) * this.across + Math.floor(x);
  }

  /** The place of a block's value that is not finite, or else of the one farthest from zero. */
  standout(block) {
    if (this.odd[block] >= 0) return this.odd[block];
    const [least, greatest] = [this.least[block], this.greatest[block]];
    return -this.valueIn(least) > this.valueIn(greatest) ? least : greatest;
  }

  #sumUp(block, top, left, bottom, right) {
    const { start, rowStride, columnStride, columns, tensor } = this.plane;
    const { data } = tensor;
    // Each value is scaled first, since their sum may overflow.
    const share = 1 / ((bottom - top) * (right - left));
    let [sum, finite, low, high] = [0, 0, Infinity, -Infinity];
    let [least, greatest, odd] = [-1, -1, -1];
    for (let row = top; row < bottom; row++) {
      let at = start + row * rowStride + left * columnStride;
      for (let column = left; column < right; column++, at += columnStride) {
        const value = Number(data[at]);
        if (!Number.isFinite(value)) {
          if (odd < 0 || value !== value) odd = row * columns + column;
          continue;
        }
        sum += value * share;
        finite++;
        if (value < low) [low, least] = [value, row * columns + column];
        if (value > high) [high, greatest] = [value, row * columns + column];
      }
    }
    this.mean[block] = Math.min(high, Math.max(low, sum / (finite * share)));
    this.least[block] = least;
    this.greatest[block] = greatest;
    this.odd[block] = odd;
  }

  /** It pauses often so that the page can respond, and throws once it is aborted. */
  async fill(signal) {
    const { top, left, rows, columns } = this.area;
    const { height, width } = this;
    let [block, work] = [0, 0];
    for (let y = top; y < top + rows; y += height) {
      for (let x = left; x < left + columns; x += width) {
        const [bottom, right] = [
          Math.min(y + height, top + rows),
          Math.min(x + width, left + columns),
        ];
        this.#sumUp(block++, y, x, bottom, right);
        work += height * width;
        if (work < ELEMENTS_BETWEEN_PAUSES) continue;
        work = 0;
        await pause();
        signal.throwIfAborted();
      }
    }
    return this;
  }
}

/** A timer would wait for 4 ms, and far longer in a hidden tab. */
function pause() {
  const { port1, port2 } = new MessageChannel();
  port2.postMessage(null);
  return new Promise((resume) => (port1.onmessage = resume)).finally(() => port1.close());
}
