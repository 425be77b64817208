// Forms are plain HTML. This tidies filter URLs and stops double submits.

document.addEventListener("change", ({ target }) => {
  if (target.matches(".filters :is(select, [type=checkbox], [type=radio])")) target.form.requestSubmit();
});

document.addEventListener("formdata", ({ target, formData }) => {
  if (!target.matches(".filters")) return;
  for (const name of new Set(formData.keys())) {
    if (formData.getAll(name).every((value) => value === "")) formData.delete(name);
  }
});

const release = (form) => form.removeAttribute("aria-busy");

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  if (form.ariaBusy === "true") return event.preventDefault();
  form.ariaBusy = "true";
  // A download, or a navigation that the reader stops, leaves this page in place.
  setTimeout(release, 5000, form);
});
addEventListener("pageshow", () => [...document.forms].forEach(release));
