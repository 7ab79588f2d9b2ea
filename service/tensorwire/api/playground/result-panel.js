// What came of the last run: tensors and the time of each phase, or an error.

import { byId, element, showMessage } from "./dom.js";
import { Gallery } from "./gallery.js";

const gallery = new Gallery(byId("results"), { exportable: true });
const STATES = {
  running: "Running…",
  done: "Done",
  failed: "Failed",
  unanswered: "No answer",
  cancelled: "Cancelled",
  outdated: "Request changed: run it again",
  incomplete: "Complete the inputs, then run it",
};
let clock = null;

export function showState(state) {
  byId("workspace").dataset.state = state;
  byId("status").textContent = STATES[state];
  byId("cancel").hidden = state !== "running";
  byId("waited").textContent = "";
  clearInterval(clock);
  if (state !== "running") return;
  const started = performance.now();
  clock = setInterval(() => {
    const seconds = Math.round((performance.now() - started) / 1000);
    byId("waited").textContent = `no answer after ${seconds} s`;
  }, 1000);
}

function duration(ms) {
  if (ms >= 1000) return `${(ms / 1000).toFixed(2)} s`;
  return ms < 1 ? `${Math.round(ms * 1000)} µs` : `${ms.toFixed(ms < 100 ? 1 : 0)} ms`;
}

function showTiming(serverTiming, totalMs) {
  const bar = element("div", { className: "phases" });
  const list = element("dl");
  const addRow = (name, ms, className) => {
    const term = element("dt", { className }, name);
    list.append(element("div", {}, term, element("dd", {}, duration(ms))));
  };
  for (const [, name, ms] of serverTiming.matchAll(/(\w+);dur=([\d.]+)/g)) {
    const part = element("span", { className: `phase-${name}` });
    // Factors that add up to less than 1 would leave the bar part empty.
    part.style.flexGrow = ms * 1000;
    bar.append(part);
    addRow(name, Number(ms), `phase-${name}`);
  }
  addRow("round trip", totalMs, "total");
  byId("timing").replaceChildren(bar, list);
  byId("timing").hidden = false;
}

export function clearResult() {
  gallery.clear();
  byId("timing").hidden = byId("messages").hidden = true;
}

export function showResult({ tensors, messages, serverTiming, totalMs }) {
  showMessage(byId("messages"), messages.join("\n"));
  gallery.show(tensors);
  showTiming(serverTiming, totalMs);
  showState("done");
}

export function showFailure({ message, code, requestId, unanswered, messages }) {
  gallery.show([]);
  showMessage(byId("messages"), messages.join("\n"));
  byId("timing").hidden = true;
  const heading = element("strong", {}, unanswered ? "No answer" : (code ?? "No result"));
  const trace = requestId && element("p", { className: "hint" }, `Request ${requestId}`);
  byId("results").append(
    element("div", { className: "failure" }, heading, element("p", {}, message), trace),
  );
  showState(unanswered ? "unanswered" : "failed");
}
