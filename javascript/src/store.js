// The entries that a server keeps: named tensors and, if wanted, a program that uses them.

/** @import * as Public from "../index.js" */
/** @import { Connection } from "./connection.js" */
/** @import { Message } from "./messages.js" */

import { extensionOf, form } from "./bodies.js";
import { CALL_OPTIONS } from "./connection.js";
import { checkOptions, refusal } from "./errors.js";
import { jsonText, objectText } from "./json.js";
import {
  binaryMessage,
  exampleText,
  namesText,
  operandsOf,
  pathPart,
  programMessage,
} from "./messages.js";
import { programText, readJson, readOutputs } from "./messages.js";
import { readSafetensors } from "./safetensors.js";

const ENTRY_OPTIONS = ["ifMatch", "ifNoneMatch", ...CALL_OPTIONS];
const PAGE_SIZE = "1000";

/** @type {(name: unknown, route?: string) => string} */
const pathOf = (name, route = "") => `/v1/store/${pathPart(name, "/name")}${route}`;

/** @type {(version: string) => string} */
const tagOf = (version) => (version === "*" ? version : `"${version}"`);

/** @type {(body: Uint8Array) => Public.Updated} */
function readUpdate(body) {
  const { tensors, metadata } = readOutputs(body);
  return { ...JSON.parse(metadata.description), outputs: tensors };
}

/** @param {Uint8Array} body */
function readNothing(body) {
  if (body.length) throw new Error("The reply should have no body.");
}

/**
 * A program is too long for a URL, so it goes beside the file, in a form.
 * @param {string} entryName
 * @param {Blob} file
 * @param {Record<string, string | undefined>} texts
 */
function fileUpload(entryName, file, texts) {
  if (Object.values(texts).every((text) => text === undefined)) return { pieces: [file] };
  // Only a lone tensor with no name of its own takes this one.
  return form([{ name: "inputs", fileName: entryName + extensionOf(file), pieces: [file] }], texts);
}

/**
 * Beside a file, no text keeps what the entry has, and an empty one removes it.
 * @param {Public.PutOptions} options
 */
function propertyTexts({ program, key, columns, example }) {
  /** @type {<Value>(value: Value | null | undefined, text: (value: Value) => any) => any} */
  const textOf = (value, text) => (value === null ? "" : value === undefined ? value : text(value));
  return {
    program: textOf(program, programText),
    key: textOf(key, (name) => namesText([name], "/key")),
    columns: textOf(columns, (names) => namesText(names, "/columns")),
    example: textOf(example, exampleText),
  };
}

/** @implements {Public.Store} */
export class Store {
  #connection;

  /** @param {Connection} connection */
  constructor(connection) {
    this.#connection = connection;
  }

  /** @type {<Result>(message: Message<Result>, options: Public.EntryOptions) => Promise<Result>} */
  #send(message, options) {
    const headers = { ...message.headers };
    if (options.ifMatch != null) headers["if-match"] = tagOf(options.ifMatch);
    if (options.ifNoneMatch != null) headers["if-none-match"] = tagOf(options.ifNoneMatch);
    return this.#connection.send({ ...message, headers }, options);
  }

  /** @type {(path: string, body: string, options: Public.EntryOptions) => Promise<Public.Entry>} */
  #putJson(path, body, options) {
    return this.#send(
      { method: "PUT", path, pieces: [body], writes: true, read: readJson },
      options,
    );
  }

  /** @type {Public.Store["put"]} */
  async put(name, tensors, options = {}) {
    checkOptions(options, ["program", "key", "columns", "example", ...ENTRY_OPTIONS]);
    const [path, texts] = [pathOf(name, "/binary"), propertyTexts(options)];
    const upload =
      tensors instanceof Blob
        ? { path, ...fileUpload(name, tensors, texts) }
        : binaryMessage(path, operandsOf(tensors, "/tensors"), texts);
    return this.#send({ ...upload, method: "PUT", writes: true, read: readJson }, options);
  }

  /**
   * @param {string} name
   * @param {[string, string]} choice The field that gives the program, and its JSON.
   * @param {Public.ReleaseOptions} options
   */
  #release(name, choice, options) {
    checkOptions(options, ["example", "ifNumber", ...ENTRY_OPTIONS]);
    const { example, ifNumber } = options;
    const fields = [choice];
    if (example !== undefined) fields.push(["example", example ? exampleText(example) : "null"]);
    if (ifNumber !== undefined) fields.push(["if_number", jsonText(ifNumber ?? 0, "/if_number")]);
    return this.#putJson(pathOf(name, "/program"), objectText(fields), options);
  }

  /** @type {Public.Store["putProgram"]} */
  async putProgram(name, program, options = {}) {
    const text = JSON.stringify(program === null ? null : programText(program));
    return this.#release(name, ["program", text], options);
  }

  /** @type {Public.Store["rollBack"]} */
  async rollBack(name, number, options = {}) {
    return this.#release(name, ["number", jsonText(number, "/number")], options);
  }

  /** @type {Public.Store["programs"]} */
  async programs(name, options = {}) {
    checkOptions(options, CALL_OPTIONS);
    const path = pathOf(name, "/programs");
    return (await this.#send({ method: "GET", path, read: readJson }, options)).programs;
  }

  /** @type {Public.Store["copyFrom"]} */
  async copyFrom(name, source, options = {}) {
    checkOptions(options, ENTRY_OPTIONS);
    return this.#putJson(pathOf(name), JSON.stringify({ from: source }), options);
  }

  /** @type {Public.Store["rows"]} */
  async rows(name, changes, options = {}) {
    checkOptions(changes, ["upsert", "delete"]);
    checkOptions(options, ENTRY_OPTIONS);
    const columns = operandsOf(changes.upsert ?? {}, "/upsert");
    if (columns.has("delete")) {
      throw refusal("INVALID_REQUEST", "/upsert/delete", " cannot name a column");
    }
    const keys = changes.delete == null ? [] : operandsOf({ delete: changes.delete }, "");
    const message = binaryMessage(pathOf(name, "/rows/binary"), new Map([...columns, ...keys]), {});
    return this.#send({ ...message, writes: true, read: readJson }, options);
  }

  /** @type {Public.Store["get"]} */
  async get(name, options = {}) {
    checkOptions(options, ["ifMatch", ...CALL_OPTIONS]);
    const path = pathOf(name, "/binary");
    return this.#send({ method: "GET", path, read: readSafetensors }, options);
  }

  /** @type {Public.Store["describe"]} */
  async describe(name, options = {}) {
    checkOptions(options, CALL_OPTIONS);
    return this.#send({ method: "GET", path: pathOf(name), read: readJson }, options);
  }

  /** @type {Public.Store["list"]} */
  async list(options = {}) {
    checkOptions(options, CALL_OPTIONS);
    const entries = [];
    for (let after = ""; after !== null;) {
      const path = `/v1/store?${new URLSearchParams({ after, limit: PAGE_SIZE })}`;
      const page = await this.#send({ method: "GET", path, read: readJson }, options);
      entries.push(...page.entries);
      after = page.next ?? null;
    }
    return entries;
  }

  /** @type {Public.Store["delete"]} */
  async delete(name, options = {}) {
    checkOptions(options, ENTRY_OPTIONS);
    const path = pathOf(name);
    return this.#send({ method: "DELETE", path, writes: true, read: readNothing }, options);
  }

  /** @type {Public.Store["evaluate"]} */
  async evaluate(name, inputs = {}, options = {}) {
    checkOptions(options, ["program", "outputs", "seed", ...ENTRY_OPTIONS]);
    const program = options.program == null ? undefined : programText(options.program);
    const message = programMessage(pathOf(name, "/evaluate/binary"), program, inputs, options);
    return this.#send(message, options);
  }

  /** @type {Public.Store["update"]} */
  async update(name, program, inputs = {}, options = {}) {
    checkOptions(options, ["outputs", "save", "seed", ...ENTRY_OPTIONS]);
    const path = pathOf(name, "/update/binary");
    const message = programMessage(path, programText(program), inputs, options);
    return this.#send({ ...message, writes: true, read: readUpdate }, options);
  }
}
