// Text that outlasts a reload. It is the tab's own, so nothing stays behind on a shared computer.

import { SERVICE_URL } from "./address.js";

const fullKey = (key) => `${SERVICE_URL} ${key}`;

/** Null forgets. False if the browser is out of room, or is set to keep nothing. */
export function remember(key, text) {
  try {
    sessionStorage.removeItem(fullKey(key));
    if (text !== null) sessionStorage.setItem(fullKey(key), text);
    return true;
  } catch {
    return text === null;
  }
}

export function recall(key) {
  try {
    return sessionStorage.getItem(fullKey(key));
  } catch {
    return null;
  }
}
