// The key map. An element declares its own key, and pressing it clicks or focuses the element:
//   data-key="a", data-key="g r" (one after the other), data-key="Mod+Enter" (Ctrl or ⌘)
//   data-key-help="What it does"
// Only keys with Mod work while the reader is typing.
import { html, reachable } from "./dom.js";
import { moveRow, rows } from "./rows.js";

const sequenceTimeout = 1500;
const typed = "textarea, select, input:not([type=checkbox], [type=radio], [type=submit], [type=file])";

const added = [];

/** Adds keys that no element stands for, as {key, help, run}. With when(target), that alone says where one works. */
export const addKeys = (...keys) => added.push(...keys);

function bindings() {
  const declared = reachable("[data-key]").map((element) => ({
    key: element.dataset.key,
    help: element.dataset.keyHelp,
    shell: element.closest(".sidebar") !== null,
    run() {
      element.focus();
      if (!element.matches(typed)) element.click();
    },
  }));
  if (!document.querySelector("dialog:modal")) declared.push(...added);
  if (rows().length === 0) return declared;
  return [
    ...declared,
    { key: "j", help: "Next row", repeats: true, run: () => moveRow(1) },
    { key: "k", help: "Previous row", repeats: true, run: () => moveRow(-1) },
    { key: "Enter", help: "Open the row" },
  ];
}

let prefix = { key: "", at: 0 };

document.addEventListener("keydown", (event) => {
  const mod = event.ctrlKey || event.metaKey;
  if (event.isComposing || event.altKey || ["Shift", "Control", "Meta"].includes(event.key)) return;
  const special = added.find(({ key }) => key === event.key);
  if (special?.when && !special.when(event.target)) return;
  if (!mod && event.target.matches(typed) && !special?.when) {
    if (event.key === "Escape" && !event.target.closest("dialog")) event.target.blur();
    return;
  }
  // A mistyped sequence does nothing: "g a" must never fall through to a page's "a".
  const begun = event.timeStamp - prefix.at < sequenceTimeout ? prefix.key : "";
  const key = begun + (mod ? "Mod+" : "") + event.key;
  prefix = { key: "", at: 0 };

  const all = bindings();
  const binding = all.find((candidate) => candidate.key === key);
  if (binding?.run) {
    event.preventDefault();
    // A held key must not decide item after item.
    if (!event.repeat || binding.repeats) binding.run();
  } else if (all.some((candidate) => candidate.key.startsWith(`${key} `))) {
    prefix = { key: `${key} `, at: event.timeStamp };
  }
});

const capNames = { Mod: "Ctrl/⌘", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };

function helpSection(title, entries) {
  if (entries.length === 0) return [];
  const lines = entries.map(({ key, help }) => {
    const caps = key.split(/[ +]/).map((cap) => html("kbd", {}, capNames[cap] ?? cap));
    return html("div", {}, html("dt", {}, help), html("dd", { class: "keys" }, ...caps));
  });
  return [html("h3", { class: "muted" }, title), html("dl", { class: "key-list" }, ...lines)];
}

// The click runs before the dialog opens, while the page's keys are still reachable.
document.getElementById("show-keys")?.addEventListener("click", () => {
  const all = bindings().filter(({ key, help }, i, list) => help && list.findIndex((other) => other.key === key) === i);
  document
    .getElementById("key-help")
    .replaceChildren(
      ...helpSection("This page", all.filter(({ shell }) => !shell)),
      ...helpSection("Everywhere", all.filter(({ shell }) => shell)),
    );
});
