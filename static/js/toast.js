// Short confirmations that leave by themselves.
import { html } from "./dom.js";

const tray = document.getElementById("toasts");

export function toast(message) {
  const note = html("p", { class: "toast" }, message);
  tray.append(note);
  setTimeout(() => note.remove(), 4000 + 40 * message.length);
}

// Added by script, not by the server, because screen readers announce only what changes.
if (tray.dataset.flash) toast(tray.dataset.flash);
