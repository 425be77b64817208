// Buttons name their dialog with commandfor, which only recent browsers act on. This acts on it in all of them.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button[commandfor]");
  const dialog = button && document.getElementById(button.getAttribute("commandfor"));
  if (!dialog) return;
  event.preventDefault();
  if (button.getAttribute("command") === "close") dialog.close();
  else dialog.showModal();
});

/** Opens the dialog that the server drew as open, such as that of a form which was refused. */
export const openDrawnDialog = () => document.querySelector("dialog[data-open]")?.showModal();

openDrawnDialog();
