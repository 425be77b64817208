// The entry point of every page.
import "./clock.js";
import "./copy.js";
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

// On a phone the sections scroll sideways; show the current one.
const nav = document.querySelector(".nav");
const current = nav?.querySelector("[aria-current]");
if (current) nav.scrollLeft = current.offsetLeft - (nav.clientWidth - current.offsetWidth) / 2;
