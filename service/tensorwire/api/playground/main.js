// Ties the page together: choose, edit, run.

import { Chooser, FIRST_IDS } from "./chooser.js";
import { byId, onSingleClick, showMessage } from "./dom.js";
import { acceptDrops } from "./drop.js";
import { ENTRY_PREFIX, currentEntryChoice, rememberedEntryChoice } from "./entries.js";
import { fetchChoices } from "./examples.js";
import { recall, remember } from "./memory.js";
import { asProblem } from "./problem.js";
import { Runner } from "./runner.js";
import { StorePanel } from "./store-panel.js";

const runner = new Runner();
const chooser = new Chooser(goTo);
const store = new StorePanel({
  use: (name) => goTo(ENTRY_PREFIX + name),
  changed: followEntry,
  readCall: () => runner.readCall(),
});
let choice = null;

function report(error) {
  const problem = asProblem(error);
  if (problem.code === "UNAUTHORIZED") byId("key").focus();
  else showMessage(byId("notice"), problem.message);
}

function keepWork() {
  byId("unkept").hidden = choice.save();
  byId("undo-reset").hidden = !choice.canUndoReset;
  byId("reset").disabled = !choice.isEdited;
}

function open(chosen) {
  choice = chosen;
  history.replaceState(null, "", `#${choice.id}`);
  remember("latest", choice.id);
  chooser.show(choice);
  runner.open(choice.form);
  keepWork();
  byId("workspace").hidden = false;
}

/** If the server cannot say what the entry holds now, the work on it is opened all the same. */
async function refreshEntry(id) {
  const known = chooser.choices.get(id) ?? rememberedEntryChoice(id);
  if (known) chooser.add(known);
  const current = await currentEntryChoice(id, known);
  chooser.add(current.choice);
  showMessage(byId("notice"), current.notice ?? "");
}

/** For when the store's panel has changed an entry, which may be the one that is open. */
async function followEntry(name) {
  const id = ENTRY_PREFIX + name;
  if (choice.id !== id) return;
  await refreshEntry(id).catch(report);
  if (choice.id === id) open(chooser.choices.get(id));
}

async function openFromAddress() {
  const { hash } = location;
  const id = hash.slice(1) || recall("latest") || "";
  showMessage(byId("notice"), "");
  if (id.startsWith(ENTRY_PREFIX)) {
    await refreshEntry(id).catch(report);
    if (location.hash !== hash) return;
    scrollTo(0, 0);
  }
  open(chooser.choices.get(id) ?? choice ?? chooser.choices.get(FIRST_IDS.program));
}

function goTo(id) {
  if (id !== choice.id) history.pushState(null, "", `#${id}`);
  openFromAddress();
}

async function start() {
  try {
    const choices = await fetchChoices();
    if (choice) return;
    for (const each of choices) chooser.add(each);
    await openFromAddress();
  } catch (error) {
    report(error);
  }
}

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  if (!choice) return start();
  runner.run();
  store.refresh();
};
onSingleClick(byId("reset"), () => {
  choice.reset();
  open(choice);
  byId("undo-reset").focus();
});
onSingleClick(byId("undo-reset"), () => {
  choice.undoReset();
  open(choice);
  if (!choice.canUndoReset) byId("reset").focus();
});
byId("recipe").oninput = byId("fields").oninput = () => {
  runner.edited();
  keepWork();
};
byId("request").onsubmit = (event) => {
  event.preventDefault();
  runner.run({ asked: true });
};
onSingleClick(byId("cancel"), () => {
  runner.cancel();
  byId("run").focus();
});
addEventListener("keydown", (event) => {
  if (!choice || event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  byId("request").requestSubmit();
});
addEventListener("hashchange", () => choice && openFromAddress());
addEventListener("beforeunload", (event) => byId("unkept").hidden || event.preventDefault());
byId("loading").remove();
acceptDrops(() => runner.form, store.uploadForm);
start();
