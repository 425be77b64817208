// Counts the runs chosen for a command, and chooses all or none.
import { refresh } from "../live.js";

const boxes = () => [...document.querySelectorAll("[data-holds]")];

const chosen = () => boxes().filter((box) => box.checked).length;
const showCount = () => document.querySelector("[data-chosen]")?.replaceChildren(`${chosen()} chosen`);

function count() {
  showCount();
  if (chosen() === 0) refresh();
}

// Going back restores the boxes, with no event.
addEventListener("pageshow", showCount);

document.addEventListener("change", ({ target }) => target.matches("[data-holds]") && count());

document.addEventListener("click", ({ target }) => {
  const choice = target.closest("[data-choose]")?.dataset.choose;
  if (!choice) return;
  for (const box of boxes()) box.checked = choice === "all";
  count();
});
