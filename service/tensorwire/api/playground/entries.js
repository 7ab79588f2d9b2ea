// A stored entry as a choice, which follows the entry as that changes on the server.

import { request, service } from "./api.js";
import { Choice } from "./choice.js";
import { inputDrafts } from "./examples.js";
import { programForm } from "./form.js";
import { parseJson } from "./json.js";
import { recall, remember } from "./memory.js";
import { spelling } from "./names.js";

export const ENTRY_PREFIX = "entry/";
const SET_ASIDE =
  "The entry has changed, and this is its new program. “Undo reset” brings your edits back.";

export const entryPath = (name, route) => `/v1/store/${encodeURIComponent(name)}/${route}`;

/** As text, since JavaScript would round the example's numbers. */
export async function fetchHistory(name) {
  return (await request({ method: "GET", path: entryPath(name, "programs") })).text();
}

function entryChoice(name, example) {
  return new Choice({
    id: ENTRY_PREFIX + name,
    kind: "program",
    name: `${name} (stored)`,
    summary: `The tensors of \`${name}\` are in scope.`,
    example,
    newForm: (draft) => programForm(draft, name),
  });
}

/** The entry's own program with its example, or else a look at its first tensor. */
async function fetchDraft(name) {
  const {
    tensors,
    program,
    inputs,
    has_example: hasExample,
  } = await service().store.describe(name);
  const [[first, { shape }]] = Object.entries(tensors);
  const example = hasExample ? parseJson(await fetchHistory(name)).members.get("example") : null;
  const given = example?.members ? await inputDrafts(example) : [];
  const lacking = inputs.filter((each) => !given.some(({ name }) => name === each));
  return {
    program: program?.trimEnd() ?? spelling(first) + (shape.length ? "[:8]" : ""),
    inputs: [...given, ...lacking.map((name) => ({ name, values: "" }))],
  };
}

/** The choice as this tab last saw it, for when the server cannot say; or else null. */
export function rememberedEntryChoice(id) {
  const example = JSON.parse(recall(`example ${id}`));
  return example && entryChoice(id.slice(ENTRY_PREFIX.length), example);
}

/**
 * The entry's `choice` as it is now, and a `notice` if edits of an older program were set aside.
 * `known` is the choice that the page had for it, if any.
 */
export async function currentEntryChoice(id, known) {
  const name = id.slice(ENTRY_PREFIX.length);
  const example = await fetchDraft(name);
  const [choice, before] = [entryChoice(name, example), known ?? rememberedEntryChoice(id)];
  remember(`example ${id}`, JSON.stringify(example));
  if (!before || JSON.stringify(before.example) === JSON.stringify(example)) {
    return { choice: before ?? choice };
  }
  const { program, inputs } = before.form.draft;
  const isNew = example.program !== before.example.program;
  if (isNew && ![before.example.program, example.program].includes(program.trimEnd())) {
    choice.reset();
    return { choice, notice: SET_ASIDE };
  }
  const untouched = before.newForm(before.example).draft.inputs.map((each) => JSON.stringify(each));
  const edited = inputs.filter((input) => !untouched.includes(JSON.stringify(input)));
  const typed = (input) => edited.find(({ name }) => name === input.name) ?? input;
  choice.edit(isNew ? { ...example, inputs: example.inputs.map(typed) } : before.form.draft);
  return { choice };
}
