// The JavaScript client: typed arrays in, typed arrays out, binary on the wire.

/** @import * as Public from "../index.js" */

import { CALL_OPTIONS, Connection } from "./connection.js";
import { checkOptions } from "./errors.js";
import { pipelineMessage, planMessage, programMessage, programText } from "./messages.js";
import { readJson, runMessage } from "./messages.js";
import { Store } from "./store.js";

export { TensorwireError } from "./errors.js";
export { messagesOf } from "./messages.js";
export { readSafetensors } from "./safetensors.js";

const RECIPE_OPTIONS = ["outputs", ...CALL_OPTIONS];

/** @implements {Public.Tensorwire} */
export class Tensorwire {
  #connection;

  /**
   * @param {string | URL} url
   * @param {Public.ClientOptions} options
   */
  constructor(url = "http://localhost:8000", options = {}) {
    this.#connection = new Connection(url, options);
    this.store = new Store(this.#connection);
  }

  /** @type {Public.Tensorwire["run"]} */
  async run(op, fields = {}, options = {}) {
    checkOptions(options, CALL_OPTIONS);
    const results = await this.#connection.send(runMessage(op, fields), options);
    return /** @type {any} */ (results.result ?? results);
  }

  /** @type {Public.Tensorwire["evaluate"]} */
  async evaluate(program, inputs = {}, options = {}) {
    checkOptions(options, ["seed", ...RECIPE_OPTIONS]);
    const message = programMessage("/v1/evaluate/binary", programText(program), inputs, options);
    return this.#connection.send(message, options);
  }

  /** @type {Public.Tensorwire["pipeline"]} */
  async pipeline(inputs, steps, options = {}) {
    checkOptions(options, RECIPE_OPTIONS);
    return this.#connection.send(pipelineMessage(inputs, steps, options.outputs), options);
  }

  /** @type {Public.Tensorwire["plan"]} */
  async plan(recipe, inputs = {}, options = {}) {
    checkOptions(options, ["entry", "explain", ...RECIPE_OPTIONS]);
    return this.#connection.send(planMessage(recipe, inputs, options), options);
  }

  /** @type {Public.Tensorwire["catalog"]} */
  async catalog(options = {}) {
    checkOptions(options, CALL_OPTIONS);
    return this.#connection.send({ method: "GET", path: "/v1/ops", read: readJson }, options);
  }
}
