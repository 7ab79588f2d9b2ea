// Ties the page together: choose, edit, preview, run.

import { fetchCatalog, hasKey, send, useKey } from "./api.js";
import { CodePanel } from "./code-panel.js";
import { byId, element, prose } from "./dom.js";
import { acceptDrops } from "./drop.js";
import { opForm, pipelineForm } from "./form.js";
import { Gallery } from "./gallery.js";
import { clearResult, showFailure, showOutdated, showResult, showRunning } from "./result-panel.js";

const FIRST_CHOICE = "inverse";
const TYPING_PAUSE_MS = 350;

/** By the name in the address: `{summary, newForm}`, and `form` once opened, to keep its edits. */
const choices = new Map();
const inputs = new Gallery(byId("inputs"));
const code = new CodePanel(async () => {
  if (previewTimer !== null) preview();
  await latestPreview;
});
let form = null;
let previewTimer = null;
let latestPreview = null;
// Aborted when the request changes, so that a slow answer to an older one is never shown.
let current = new AbortController();

function supersede() {
  clearTimeout(previewTimer);
  previewTimer = null;
  current.abort();
  current = new AbortController();
  return current.signal;
}

function notify(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: text === "" });
}

function dismissNotice() {
  notify("");
  byId("key").ariaInvalid = null;
}

function askForKey() {
  notify(
    hasKey()
      ? "The server did not accept that API key. Check it, and try again."
      : "This server needs an API key. Enter yours above; the page keeps it only until you leave.",
  );
  byId("key").ariaInvalid = String(hasKey());
}

function markProblem(problem) {
  if (problem.code === "UNAUTHORIZED") askForKey();
  form.fieldAt(problem.pointer)?.showError(problem);
}

/** Shows the inputs, errors and code of the form as it stands, and gives what it read. */
function preview(signal = supersede()) {
  latestPreview = form.read().then(async (reading) => {
    if (signal.aborted) return reading;
    form.clearErrors();
    reading.problems.forEach(markProblem);
    inputs.show(reading.inputs);
    await code.show(reading.call);
    return reading;
  });
  return latestPreview;
}

/** `reveal` leads the user to the outcome; a run that they did not ask for leaves them be. */
async function run({ reveal = false } = {}) {
  const signal = supersede();
  showRunning();
  try {
    const { call, problems } = await preview(signal);
    if (!call) throw problems[0];
    const reply = await send(call, signal);
    if (signal.aborted) return;
    showResult(reply);
    if (reveal) byId("result-side").scrollIntoView({ block: "nearest" });
  } catch (problem) {
    if (signal.aborted) return;
    showFailure(problem);
    markProblem(problem);
    if (!reveal) return;
    const field = form.fieldAt(problem.pointer);
    if (field) field.focusOn(problem);
    else if (problem.code === "UNAUTHORIZED") byId("key").focus();
    else byId("result-side").scrollIntoView({ block: "nearest" });
  }
}

function open(name, { fresh = false } = {}) {
  const choice = choices.get(name);
  if (fresh || !choice.form) choice.form = choice.newForm();
  form = choice.form;
  byId("choice").value = name;
  byId("summary").replaceChildren(...prose(choice.summary));
  byId("fields").replaceChildren(form.root);
  clearResult();
  run();
}

function openFromAddress() {
  const name = location.hash.slice(1);
  open(choices.has(name) ? name : FIRST_CHOICE);
}

function addChoices(label, prefix, entries, formFor) {
  const options = entries.map((entry) => {
    choices.set(prefix + entry.name, { summary: entry.summary, newForm: () => formFor(entry) });
    return new Option(entry.name, prefix + entry.name);
  });
  byId("choice").append(element("optgroup", { label }, ...options));
}

async function start() {
  try {
    const { ops, pipelines } = await fetchCatalog();
    if (form) return;
    addChoices("Ops", "", ops, opForm);
    addChoices("Pipelines", "pipeline/", pipelines, pipelineForm);
  } catch (problem) {
    if (problem.code !== "UNAUTHORIZED") return notify(problem.message);
    askForKey();
    return byId("key").focus();
  }
  byId("workspace").hidden = false;
  openFromAddress();
}

byId("key").oninput = ({ target }) => useKey(target.value);
byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  dismissNotice();
  if (form) run();
  else start();
};
byId("choice").onchange = ({ target }) => {
  history.replaceState(null, "", `#${target.value}`);
  open(target.value);
};
byId("reset-example").onclick = () => open(byId("choice").value, { fresh: true });
byId("fields").oninput = () => {
  supersede();
  showOutdated();
  previewTimer = setTimeout(() => preview(), TYPING_PAUSE_MS);
};
byId("request").onsubmit = (event) => {
  event.preventDefault();
  dismissNotice();
  run({ reveal: true });
};
addEventListener("keydown", (event) => {
  if (!form || event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  byId("request").requestSubmit();
});
addEventListener("hashchange", () => form && openFromAddress());
byId("loading").remove();
acceptDrops(() => form?.tensorFields ?? []);
start();
