// Brings the step that the address names into view.
document.querySelector(".span[data-focus]")?.scrollIntoView({ block: "center" });
