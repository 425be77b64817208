// The copy button of a code block.
import { toast } from "./toast.js";

document.addEventListener("click", async (event) => {
  const code = event.target.closest("[data-copy]")?.closest(".code").querySelector("pre");
  if (!code) return;
  try {
    await navigator.clipboard.writeText(code.textContent);
    toast("Copied");
  } catch {
    // Browsers give no clipboard to a page served over plain HTTP from another machine.
    getSelection().selectAllChildren(code);
    toast("Selected. Press Ctrl+C or ⌘C to copy.");
  }
});
