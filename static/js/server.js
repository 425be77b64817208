// Fetches HTML from the server and merges it into the page without disturbing the reader.
import { Idiomorph } from "../lib/idiomorph/idiomorph.esm.js";

const signIn = document.body.dataset.signIn;

/** Fetches a page or a fragment. Throws on failure; a signed-out answer also leaves for the sign-in page. */
export async function fetchDocument(url) {
  const response = await fetch(url, {
    headers: { Accept: "text/html", "X-Dizgin-Background": "1" },
    cache: "no-store",
    signal: AbortSignal.timeout(20_000),
  }).catch(() => Promise.reject(new Error("the server did not answer")));
  if (response.status === 401 || new URL(response.url).pathname === signIn) {
    location.assign(`${signIn}?${new URLSearchParams({ next: location.pathname + location.search })}`);
    throw new Error("you are signed out");
  }
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

const edited = new WeakSet();
document.addEventListener("input", ({ target }) => {
  // Choosing a radio button unchecks the rest of its group without an event.
  const group = target.type === "radio" ? document.getElementsByName(target.name) : [target];
  for (const control of group) edited.add(control);
});

const callbacks = {
  beforeNodeMorphed(old, fresh) {
    if (!(old instanceof Element)) return true;
    if (edited.has(old) && old.name === fresh.name) return false;
    // An open dialog is frozen whole: its hidden fields must stay those of what the reader saw.
    if (old.matches("dialog[open]")) return false;
    if (!old.hasAttribute("data-keep") || old.id !== fresh.id) return true;
    // A script owns what is inside; it only needs the new data.
    Object.assign(old.dataset, fresh.dataset);
    return false;
  },
  beforeAttributeUpdated: (name) => name !== "open",
};

/** Makes element match fresh, keeping focus, scroll, open details and whatever was typed. */
export const morph = (element, fresh) => Idiomorph.morph(element, fresh, { callbacks });

/** The same for an element's children alone. */
export const morphInside = (element, nodes) => Idiomorph.morph(element, nodes, { callbacks, morphStyle: "innerHTML" });
