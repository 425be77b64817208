// The entry point of every page.
import "./clock.js";
import "./copy.js";
import "./dialogs.js";
import "./drafts.js";
import "./forms.js";
import "./fragments.js";
import "./keys.js";
import "./live.js";
import "./rows.js";
import "./toast.js";
import { onContent } from "./dom.js";

// Their libraries are large, so only a page that has a graph or a chart fetches them.
onContent(() => {
  if (document.querySelector("[data-graph]")) import("./graph.js");
  if (document.querySelector("[data-chart]")) import("./chart.js");
});

// On a phone the sections and tabs scroll sideways; show the current ones.
for (const current of document.querySelectorAll("nav > [aria-current]")) {
  const nav = current.parentElement;
  nav.scrollLeft = current.offsetLeft - nav.offsetLeft - (nav.clientWidth - current.offsetWidth) / 2;
}
