// Picks what to work on: first a kind, and then one of that kind.

import { byId, element, prose, radioGroup } from "./dom.js";
import { recall, remember } from "./memory.js";

const KINDS = { Program: "program", Op: "op", Pipeline: "pipeline" };
const MOST_LINKS = 12;
export const FIRST_IDS = {
  program: "program/pca",
  op: "inverse",
  pipeline: "pipeline/gram_inverse",
};

export class Chooser {
  choices = new Map();
  #shown = null;
  /** By kind, what was last open. */
  #latestIds = { ...FIRST_IDS, ...JSON.parse(recall("latest of each kind")) };

  /** `onChoose` is given the id of a choice. */
  constructor(onChoose) {
    radioGroup(byId("kinds"), Object.keys(KINDS), (label) =>
      onChoose(this.#latestIds[KINDS[label]]),
    );
    byId("choice").onchange = ({ target }) => onChoose(target.value);
    byId("filter").oninput = () => this.#list();
    byId("filter").onkeydown = (event) => {
      if (event.key !== "Enter" || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      const [best] = this.#matches();
      if (best) onChoose(best.id);
    };
  }

  add(choice) {
    this.choices.set(choice.id, choice);
  }

  show(choice) {
    this.#shown = choice;
    this.#latestIds[choice.kind] = choice.id;
    remember("latest of each kind", JSON.stringify(this.#latestIds));
    byId("kinds").querySelectorAll("input")[Object.values(KINDS).indexOf(choice.kind)].checked =
      true;
    byId("filter").hidden = choice.kind !== "op";
    byId("summary").replaceChildren(...prose(choice.summary));
    this.#list();
  }

  get #wanted() {
    return byId("filter").hidden ? "" : byId("filter").value.trim().toLowerCase();
  }

  /** Those with the very name come first, and those that only mention it last. */
  #matches() {
    const wanted = this.#wanted;
    const tests = [
      ({ name }) => name === wanted,
      ({ name }) => name.startsWith(wanted),
      ({ name }) => name.includes(wanted),
      ({ summary }) => summary.toLowerCase().includes(wanted),
    ];
    const rank = (choice) => tests.findIndex((test) => test(choice));
    return [...this.choices.values()]
      .filter((choice) => choice.kind === this.#shown.kind && rank(choice) >= 0)
      .sort((a, b) => rank(a) - rank(b));
  }

  #list() {
    const matches = this.#matches();
    const menu = byId("choice");
    const listed = matches.includes(this.#shown) ? matches : [this.#shown, ...matches];
    menu.replaceChildren(...listed.map(({ name, id }) => new Option(name, id)));
    menu.value = this.#shown.id;
    const links = matches
      .slice(0, MOST_LINKS)
      .map(({ name, id, summary }) => element("a", { href: `#${id}`, title: summary }, name));
    const more = matches.length > links.length ? [`and ${matches.length - links.length} more`] : [];
    byId("matches").replaceChildren(...(links.length ? [...links, ...more] : ["No op matches."]));
    byId("matches").hidden = this.#wanted === "";
  }
}
