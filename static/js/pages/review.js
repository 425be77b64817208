// Sends a decision and shows the next item in place of this one, without loading a new page.
import { contentChanged } from "../dom.js";
import { addKeys } from "../keys.js";
import { fetchDocument, morph } from "../server.js";
import { toast } from "../toast.js";

// Nobody reads an item this quickly. A press that comes sooner is a slip, and starts the wait again.
const readingTime = 400;
let arming;
let sending = false;
// The addresses of the items shown before this one.
const earlier = [];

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
    const [before, address] = [review().dataset.item, location.href];
    show(page, response.url);
    if (review().dataset.item !== before) earlier.push(address);
    if (response.ok && !skipped) say(`Decided: “${submitter.dataset.keyHelp}”.`);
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

async function goBack() {
  if (sending || earlier.length === 0) return;
  sending = true;
  const address = earlier.at(-1);
  await fetchDocument(address).then(
    (page) => show(page, earlier.pop()),
    (error) => say(`Could not load the previous item: ${error.message}.`),
  );
  sending = false;
}

function moveField(step) {
  const fields = [...document.querySelectorAll("#decision .field")];
  const at = fields.indexOf(document.activeElement.closest(".field"));
  const field = fields[at < 0 && step > 0 ? 0 : at + step];
  (field?.querySelector("input:checked") ?? field?.querySelector("input, textarea, select"))?.focus();
}

// The arrows keep their own meaning wherever they have one: in a control, in a block that scrolls, or inside a text.
const outsideControls = (target) => !target.closest("input, textarea, select, pre");
const leaves = (end) => (target) =>
  target.matches("textarea") ? target.selectionStart === end(target) : !target.closest("select, pre") && Boolean(document.getElementById("decision"));
// Leaving would lose what was typed.
const unchanged = (go) => () => (document.querySelector("#decision:is(.changed, [data-changed])") ? say("Send your changes or undo them first.") : go());

addKeys(
  { key: "ArrowRight", help: "Next item", when: outsideControls, run: unchanged(() => document.getElementById("skip")?.requestSubmit()) },
  { key: "ArrowLeft", help: "Previous item", when: outsideControls, run: unchanged(goBack) },
  { key: "ArrowDown", help: "Next field", when: leaves((area) => area.value.length), run: () => moveField(1) },
  { key: "ArrowUp", help: "Previous field", when: leaves(() => 0), run: () => moveField(-1) },
);

arm();
