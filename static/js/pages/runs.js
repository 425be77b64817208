// Counts the runs chosen for cancelling, and chooses all or none.
import { refresh } from "../live.js";

const boxes = () => [...document.querySelectorAll("[data-holds]")];

function count() {
  const chosen = boxes().filter((box) => box.checked).length;
  document.querySelector("[data-chosen]").textContent = `${chosen} chosen`;
  if (chosen === 0) refresh();
}

document.addEventListener("change", ({ target }) => target.matches("[data-holds]") && count());

document.addEventListener("click", ({ target }) => {
  const choice = target.closest("[data-choose]")?.dataset.choose;
  if (!choice) return;
  for (const box of boxes()) box.checked = choice === "all";
  count();
});
