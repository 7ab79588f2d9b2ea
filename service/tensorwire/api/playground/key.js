// The API key, which stays in its field and nowhere else, and the notice about it.

import { byId, showMessage } from "./dom.js";

export const currentKey = () => byId("key").value.trim();

function showNotice(text) {
  showMessage(byId("key-notice"), text);
  byId("key").ariaInvalid = text !== "" && currentKey() !== "" ? "true" : null;
}

/** The notice follows the latest answer to the key that is in the field. */
export function noteKeyVerdict(status) {
  if (status !== 401) showNotice("");
  else if (currentKey())
    showNotice("The server did not accept that API key. Check it, and try again.");
  else
    showNotice(
      "This server needs an API key. Enter yours above; the page keeps it only until you leave.",
    );
}

byId("key").oninput = () => showNotice("");
