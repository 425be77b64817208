// Buttons name their dialog with commandfor, which only recent browsers act on. This acts on it in all of them.
document.addEventListener("click", (event) => {
  const button = event.target.closest("button[commandfor]");
  const dialog = button && document.getElementById(button.getAttribute("commandfor"));
  if (!dialog) return;
  event.preventDefault();
  if (button.getAttribute("command") === "close") dialog.close();
  else dialog.showModal();
});

// A form that was refused comes back in its dialog.
document.querySelector("dialog[data-open]")?.showModal();
