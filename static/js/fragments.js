// Parts of a page that the server sends on request.
//   <details> holding <div data-load="URL">  fills the div when it is opened, and when a live refresh changes the URL
//   <form data-preview="URL" data-preview-into="ID">  fills that element from URL?fields as they change
import { contentChanged, html, onContent } from "./dom.js";
import { fetchDocument, morphInside } from "./server.js";

const latest = new WeakMap();

async function fill(target, url) {
  const request = fetchDocument(url).then(
    (page) => page.body.childNodes,
    (error) => [html("p", { class: "toned", "data-tone": "bad", role: "alert" }, `Could not load this: ${error.message}.`)],
  );
  latest.set(target, request);
  const nodes = await request;
  if (latest.get(target) !== request) return;
  morphInside(target, [...nodes]);
  contentChanged();
}

const loaded = new WeakMap();

function load(part) {
  loaded.set(part, part.dataset.load);
  fill(part, part.dataset.load);
}

// Toggle events do not bubble. Loading on every opening makes closing and opening the way to retry.
document.addEventListener(
  "toggle",
  ({ target }) => {
    const part = target.open && target.querySelector(":scope > [data-load]");
    if (part) load(part);
  },
  true,
);

function preview(form) {
  const url = new URL(form.dataset.preview, location.href);
  url.search = new URLSearchParams(new FormData(form));
  fill(document.getElementById(form.dataset.previewInto), url);
}

let typing;
document.addEventListener("input", ({ target }) => {
  if (!target.form?.dataset.preview) return;
  clearTimeout(typing);
  typing = setTimeout(preview, 250, target.form);
});

const previewed = new WeakSet();
onContent(() => {
  for (const part of document.querySelectorAll("details[open] > [data-load]")) {
    if (loaded.get(part) !== part.dataset.load) load(part);
  }
  for (const form of document.querySelectorAll("form[data-preview]")) {
    if (!previewed.has(form)) preview(form);
    previewed.add(form);
  }
});
