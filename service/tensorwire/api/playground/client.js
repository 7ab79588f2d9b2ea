// The JavaScript client, which the server also serves, and the parts of it that the page shares.

export { DTYPES as DTYPE_FACTS, isComplex, sizeOf } from "../javascript/dtypes.js";
export { pointerTo } from "../javascript/errors.js";
export { Tensorwire, TensorwireError, readSafetensors } from "../javascript/index.js";
export { bytesOf, tensorFrom, writeSafetensors } from "../javascript/safetensors.js";
export { toOperand } from "../javascript/tensors.js";
