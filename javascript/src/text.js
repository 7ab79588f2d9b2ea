// Text on the wire: UTF-8, with every element padded with zeros to one width.

/** @import { Refuse } from "./elements.js" */

import { kindOf } from "./dtypes.js";

// A NUL would be taken for padding, and an encoder would replace a lone surrogate.
const NOT_TEXT = /\0|\p{Surrogate}/u;

/** @type {(elements: unknown[], refuse: Refuse) => string[]} */
export const toTexts = (elements, refuse) =>
  elements.map((each, position) => {
    if (typeof each !== "string")
      throw refuse(position, `is of type ${kindOf(each)}, not a string`);
    if (NOT_TEXT.test(each)) throw refuse(position, "holds NUL or a lone surrogate");
    return each;
  });

/** @type {(texts: string[]) => {width: number, bytes: Uint8Array}} */
export function padded(texts) {
  const encoder = new TextEncoder();
  const encoded = texts.map((text) => encoder.encode(text));
  const width = encoded.reduce((widest, { length }) => Math.max(widest, length), 1);
  const bytes = new Uint8Array(texts.length * width);
  encoded.forEach((each, index) => bytes.set(each, index * width));
  return { width, bytes };
}

/** @type {(bytes: Uint8Array, count: number) => string[]} */
export function unpadded(bytes, count) {
  const [decoder, width] = [new TextDecoder("utf-8", { ignoreBOM: true }), bytes.length / count];
  return Array.from({ length: count }, (_, index) => {
    const element = bytes.subarray(index * width, (index + 1) * width);
    const end = element.indexOf(0);
    return decoder.decode(end < 0 ? element : element.subarray(0, end));
  });
}
