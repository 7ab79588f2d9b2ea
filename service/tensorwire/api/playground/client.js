// The JavaScript client, which the server also serves, and the parts of it that the page shares.

export { extensionOf, form } from "../javascript/bodies.js";
export { Connection } from "../javascript/connection.js";
export { DTYPES as DTYPE_FACTS, isComplex, sizeOf } from "../javascript/dtypes.js";
export { pointerTo } from "../javascript/errors.js";
export { Tensorwire, TensorwireError, readSafetensors } from "../javascript/index.js";
export { tensorFrom } from "../javascript/safetensors.js";
export { toOperand } from "../javascript/tensors.js";
