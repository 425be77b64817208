// Sends a decision and shows the next item in place of this one, without loading a new page.
import { contentChanged } from "../dom.js";
import { morph } from "../server.js";
import { toast } from "../toast.js";

// Nobody reads an item this quickly. A press that comes sooner is a slip, and starts the wait again.
const readingTime = 400;
let arming;
let sending = false;

const review = () => document.getElementById("review");

function arm() {
  review().removeAttribute("data-armed");
  clearTimeout(arming);
  arming = setTimeout(() => review().setAttribute("data-armed", ""), readingTime);
}

function say(message) {
  document.getElementById("toasts").replaceChildren();
  toast(message);
}

function show(page, url) {
  const fresh = page.getElementById("review");
  const another = fresh.dataset.item !== review().dataset.item;
  review().replaceWith(fresh);
  for (const region of document.querySelectorAll("[data-live=along]")) morph(region, page.getElementById(region.id));
  document.title = page.title;
  history.replaceState(null, "", url);
  scrollTo(0, 0);
  (fresh.querySelector("[aria-invalid=true]") ?? fresh).focus({ preventScroll: another });
  arm();
  contentChanged();
}

async function send(form, submitter) {
  const response = await fetch(form.getAttribute("action"), {
    method: "POST",
    body: new URLSearchParams(new FormData(form, submitter)),
    headers: { Accept: "text/html", "X-Dizgin-Background": "1" },
    signal: AbortSignal.timeout(20_000),
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (page.getElementById("review")) {
    const skipped = form.id === "skip";
    const before = review().dataset.item;
    show(page, response.url);
    if (response.ok && !skipped) say(`${submitter.dataset.keyHelp}.`);
    if (skipped && review().dataset.item === before) say("No other item is free.");
  } else if (response.ok) {
    review().inert = true;
    location.assign(response.url);
  } else {
    throw new Error(page.querySelector("[role=alert], .prose")?.textContent ?? `The server answered ${response.status}.`);
  }
}

document.addEventListener(
  "submit",
  async (event) => {
    const form = event.target;
    if (!form.matches("#decision, #skip")) return;
    event.preventDefault();
    event.stopPropagation();
    if (sending) return;
    if (form.id === "decision" && !review().hasAttribute("data-armed")) {
      say("Nothing was decided: this item has only just appeared.");
      return arm();
    }
    sending = true;
    form.ariaBusy = "true";
    // Sending it again is safe: the same command gives its first result.
    await send(form, event.submitter).catch((error) => say(`That may not have arrived, so send it again. ${error.message}`));
    form.ariaBusy = null;
    sending = false;
  },
  true,
);

const isChanged = (control) =>
  control.matches("select")
    ? [...control.options].some((option) => option.selected !== option.defaultSelected)
    : control.checked !== control.defaultChecked || control.value !== control.defaultValue;

// A form that came back refused already holds changes, which its controls take for their defaults.
document.addEventListener("input", ({ target }) => {
  const fields = target.closest("#decision-value");
  if (fields) target.form.classList.toggle("changed", [...fields.querySelectorAll("input, textarea, select")].some(isChanged));
});

arm();
