// Rows (data-row) that lead somewhere (data-row-link). The cursor is real focus on the row's link,
// so Enter, screen readers and live refreshes need nothing more. A timeline's row is its own link.
import { reachable } from "./dom.js";

export const rows = () => reachable("[data-row-link]");

export function moveRow(step) {
  const all = rows();
  const at = all.findIndex((link) => (link.closest("[data-row]") ?? link).contains(document.activeElement));
  all[at < 0 ? 0 : at + step]?.focus({ focusVisible: true });
}

document.addEventListener("click", (event) => {
  if (event.target.closest("a, button, input, select, textarea, label, details, dialog")) return;
  if (!getSelection().isCollapsed) return;
  const link = event.target.closest("[data-row]")?.querySelector("[data-row-link]");
  // Passing the event on keeps Ctrl-click and Shift-click.
  link?.dispatchEvent(new MouseEvent("click", event));
});
