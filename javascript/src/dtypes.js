/** @import { NumberDType as DType, TypedArray } from "../index.js" */

/**
 * `array` holds the elements in JavaScript, `wire` is safetensors' name, and `bytes` is the size of
 * one element there.
 * @type {Record<DType, {array: any, wire: string, bytes: number}>}
 */
export const DTYPES = {
  bool: { array: Uint8Array, wire: "BOOL", bytes: 1 },
  int8: { array: Int8Array, wire: "I8", bytes: 1 },
  int16: { array: Int16Array, wire: "I16", bytes: 2 },
  int32: { array: Int32Array, wire: "I32", bytes: 4 },
  int64: { array: BigInt64Array, wire: "I64", bytes: 8 },
  uint8: { array: Uint8Array, wire: "U8", bytes: 1 },
  uint16: { array: Uint16Array, wire: "U16", bytes: 2 },
  uint32: { array: Uint32Array, wire: "U32", bytes: 4 },
  uint64: { array: BigUint64Array, wire: "U64", bytes: 8 },
  float16: { array: Float32Array, wire: "F16", bytes: 2 },
  bfloat16: { array: Float32Array, wire: "BF16", bytes: 2 },
  float32: { array: Float32Array, wire: "F32", bytes: 4 },
  float64: { array: Float64Array, wire: "F64", bytes: 8 },
  complex64: { array: Float32Array, wire: "C64", bytes: 8 },
  complex128: { array: Float64Array, wire: "F64", bytes: 16 },
};

/** @type {Record<string, DType>} */
const DTYPE_OF_ARRAY = {
  Int8Array: "int8",
  Int16Array: "int16",
  Int32Array: "int32",
  BigInt64Array: "int64",
  Uint8Array: "uint8",
  Uint8ClampedArray: "uint8",
  Uint16Array: "uint16",
  Uint32Array: "uint32",
  BigUint64Array: "uint64",
  Float16Array: "float16",
  Float32Array: "float32",
  Float64Array: "float64",
};

/**
 * Unlike `instanceof`, it knows a Buffer, and an array from another realm such as Jest's.
 * @type {(value: unknown) => string}
 */
export const kindOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

/** @type {(value: unknown) => value is TypedArray} */
export const isTypedArray = (value) => ArrayBuffer.isView(value) && kindOf(value) !== "DataView";

/** @param {TypedArray} array */
export const dtypeOfArray = (array) => DTYPE_OF_ARRAY[kindOf(array)];

/** @param {DType} dtype */
export const isComplex = (dtype) => dtype.startsWith("complex");

/** @param {readonly number[]} shape */
export const sizeOf = (shape) => shape.reduce((size, length) => size * length, 1);
