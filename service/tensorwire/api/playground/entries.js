// A stored entry as a choice, which follows the entry as that changes on the server.

import { service } from "./api.js";
import { Choice } from "./choice.js";
import { programForm } from "./form.js";
import { recall, remember } from "./memory.js";

export const ENTRY_PREFIX = "entry/";
const SET_ASIDE =
  "The entry has changed, and this is its new program. “Undo reset” brings your edits back.";
const PYTHON_NAME =
  /^(?!(?:in|is|as|or|if|for|def|class|lambda|from)$)\p{XID_Start}\p{XID_Continue}*$/u;
const variableFor = (name) => (PYTHON_NAME.test(name) ? name : `_${name.replace(/\W/g, "_")}`);

/** A program that loads an entry's tensors, and then runs the entry's own program if it has one. */
async function fetchEntryChoice(name) {
  const { tensors, program, inputs } = await service().store.describe(name);
  const loads = Object.keys(tensors).map(
    (key) => `${variableFor(key)} = load(${JSON.stringify(`${name}/${key}`)})`,
  );
  const [[first, { shape }]] = Object.entries(tensors);
  const glimpse = variableFor(first) + (shape.length ? "[:8]" : "");
  return new Choice({
    id: ENTRY_PREFIX + name,
    kind: "program",
    name: `${name} (stored)`,
    example: {
      program: [...loads, program?.trimEnd() ?? glimpse].join("\n"),
      inputs: inputs.map((name) => ({ name, values: "" })),
    },
    newForm: programForm,
  });
}

/**
 * The entry's `choice` as it is now, and a `notice` if edits of an older program were set aside.
 * `known` is the choice that the page had for it, if any.
 */
export async function currentEntryChoice(id, known) {
  const choice = await fetchEntryChoice(id.slice(ENTRY_PREFIX.length));
  const { example } = choice;
  const programBefore = known?.example.program ?? recall(`program ${id}`) ?? example.program;
  remember(`program ${id}`, example.program);
  if (programBefore === example.program) return { choice: known ?? choice };

  const { program, inputs } = (known ?? choice).form.draft;
  if (program !== programBefore && program !== example.program) {
    choice.reset();
    return { choice, notice: SET_ASIDE };
  }
  const typed = (input) => inputs.find(({ name }) => name === input.name) ?? input;
  choice.edit({ ...example, inputs: example.inputs.map(typed) });
  return { choice };
}
