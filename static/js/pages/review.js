// Sends a decision and shows the next item in place of this one, without loading a new page.
// What is typed is kept as a draft, which the server draws again whenever the item is shown.
import { openDrawnDialog } from "../dialogs.js";
import { contentChanged } from "../dom.js";
import { dropDraft, keepDraft, readDraft } from "../drafts.js";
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
const decision = () => document.getElementById("decision");
const draftName = () => `review/${review().dataset.person}/${review().dataset.item}`;
const fieldsOf = (form, submitter) => new URLSearchParams(new FormData(form, submitter));
// A form that the server drew again already holds changes, which its controls take for their defaults.
const changed = () => decision().matches(".changed, [data-changed]");

function disarm() {
  review().removeAttribute("data-armed");
  clearTimeout(arming);
}

function arm() {
  disarm();
  arming = setTimeout(() => review().setAttribute("data-armed", ""), readingTime);
}

function say(message) {
  document.getElementById("toasts").replaceChildren();
  toast(message);
}

/** The form's fields if anything was typed, or null. */
function typed() {
  const fields = decision() && fieldsOf(decision());
  return fields && (changed() || fields.get("reason")) ? fields : null;
}

function keepTyped() {
  const fields = typed();
  if (!fields) dropDraft(draftName());
  else if (!keepDraft(draftName(), fields)) say("This browser cannot keep what you type if you leave the item.");
}

/** Runs one exchange with the server at a time. */
async function alone(exchange) {
  if (sending) return;
  sending = true;
  try {
    await exchange();
  } finally {
    sending = false;
  }
}

async function post(address, fields) {
  const response = await fetch(address, {
    method: "POST",
    body: fields,
    headers: { Accept: "text/html", "X-Dizgin-Background": "1" },
    signal: AbortSignal.timeout(20_000),
  });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok && !page.getElementById("review")) {
    throw new Error(page.querySelector("[role=alert], .prose")?.textContent ?? `The server answered ${response.status}.`);
  }
  return { page, response };
}

function draw(page, url) {
  const fresh = page.getElementById("review");
  const another = fresh.dataset.item !== review().dataset.item;
  // A dialog opens over the item that was being read, so neither the reader's place nor the wait starts again.
  const confirming = fresh.querySelector("dialog[data-open]");
  if (confirming) fresh.toggleAttribute("data-armed", review().hasAttribute("data-armed"));
  review().replaceWith(fresh);
  for (const region of document.querySelectorAll("[data-live=along]")) morph(region, page.getElementById(region.id));
  document.title = page.title;
  history.replaceState(null, "", decision()?.getAttribute("action") ?? url);
  if (confirming) {
    fresh.focus({ preventScroll: true });
    openDrawnDialog();
  } else {
    scrollTo(0, 0);
    (fresh.querySelector("[aria-invalid=true]") ?? fresh).focus({ preventScroll: another });
    arm();
  }
  contentChanged();
}

// The form is hidden until its draft is back, so that the original is never decided in place of an edit.
async function restoreDraft() {
  if (!review().hasAttribute("data-decidable")) dropDraft(draftName());
  const draft = readDraft(draftName());
  if (!draft) return;
  disarm();
  decision().hidden = true;
  try {
    const { page, response } = await post(decision().getAttribute("action"), draft);
    draw(page, response.url);
    toast("What you had typed is back. It has not been sent.");
  } catch {
    document.getElementById("draft-lost").hidden = false;
  }
}

async function send(form, address, submitter) {
  const { page, response } = await post(address, fieldsOf(form, submitter));
  if (!response.redirected) {
    draw(page, response.url);
    return keepTyped();
  }
  const skipped = form.id === "skip";
  if (!skipped) dropDraft(draftName());
  if (!page.getElementById("review")) {
    review().inert = true;
    return location.assign(response.url);
  }
  const [before, left] = [review().dataset.item, location.href];
  draw(page, response.url);
  if (review().dataset.item !== before) earlier.push(left);
  if (!skipped) say(`Decided: “${submitter.dataset.keyHelp}”.`);
  else if (review().dataset.item === before) say("No other item is free.");
  await restoreDraft();
}

const submit = (form, address, submitter) =>
  alone(async () => {
    form.ariaBusy = "true";
    // Sending it again is safe: the same command gives its first result.
    await send(form, address, submitter).catch((error) => say(`That may not have arrived, so send it again. ${error.message}`));
    form.ariaBusy = null;
  });

document.addEventListener(
  "submit",
  (event) => {
    const { target: form, submitter } = event;
    if (!form.matches("#decision, #skip")) return;
    event.preventDefault();
    event.stopPropagation();
    if (sending) return;
    // The dialogs that came with the page are right only for a form that is as it came.
    const ready = submitter?.name === "ask" && !changed() && document.getElementById(`confirm-${submitter.value}`);
    if (ready) return ready.showModal();
    if (submitter?.name === "action" && !review().hasAttribute("data-armed")) {
      say("Nothing was decided: this item has only just appeared.");
      return arm();
    }
    submit(form, form.getAttribute("action"), submitter);
  },
  true,
);

document.addEventListener("click", (event) => {
  if (event.target.closest("[data-discards]")) dropDraft(draftName());
  const otherEditor = event.target.closest("#decision .more");
  if (!otherEditor) return;
  event.preventDefault();
  submit(decision(), otherEditor.href);
});

const isChanged = (control) =>
  control.matches("select")
    ? [...control.options].some((option) => option.selected !== option.defaultSelected)
    : control.checked !== control.defaultChecked || control.value !== control.defaultValue;

document.addEventListener("input", ({ target }) => {
  if (!target.closest("#decision")) return;
  decision().classList.toggle("changed", [...document.querySelectorAll("#decision-value :is(input, textarea, select)")].some(isChanged));
  keepTyped();
});

// The browser's own copy of a page may be older than the draft, or be the one that was left by deciding.
addEventListener("pageshow", ({ persisted }) => {
  const current = !review().inert && String(typed()) === String(readDraft(draftName()));
  if (!persisted || current) return;
  review().hidden = true;
  location.reload();
});

async function goBack() {
  if (earlier.length === 0) return;
  try {
    draw(await fetchDocument(earlier.at(-1)), earlier.pop());
    await restoreDraft();
  } catch (error) {
    say(`Could not load the previous item: ${error.message}.`);
  }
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
  target.matches("textarea") ? target.selectionStart === end(target) : !target.closest("select, pre") && Boolean(decision());

addKeys(
  { key: "ArrowRight", help: "Next item", when: outsideControls, run: () => document.getElementById("skip")?.requestSubmit() },
  { key: "ArrowLeft", help: "Previous item", when: outsideControls, run: () => alone(goBack) },
  { key: "ArrowDown", help: "Next field", when: leaves((area) => area.value.length), run: () => moveField(1) },
  { key: "ArrowUp", help: "Previous field", when: leaves(() => 0), run: () => moveField(-1) },
);

arm();
alone(restoreDraft);
