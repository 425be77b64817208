// What was typed into a form and not sent. A draft lasts as long as the tab, or until its writer signs out.

// A browser may refuse storage altogether, or have no room left.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

/** The fields of a draft, or null. */
export function readDraft(name) {
  const fields = withStorage((storage) => storage.getItem(name));
  return fields && new URLSearchParams(fields);
}

export const dropDraft = (name) => withStorage((storage) => storage.removeItem(name));

/** Reports whether the fields could be kept. If not, no older draft is left to pass for them. */
export function keepDraft(name, fields) {
  dropDraft(name);
  return withStorage((storage) => {
    storage.setItem(name, fields);
    return true;
  });
}

document.addEventListener("submit", ({ target }) => {
  if (target.matches(".who")) withStorage((storage) => storage.clear());
});
