// Brings the step that the address names into view, also when it is folded away or on another page of rows.

function showStep() {
  const number = location.hash.match(/^#step-(\d+)$/)?.[1];
  const url = new URL(location.href);
  if (number && !document.getElementById(`step-${number}`) && url.searchParams.get("step") !== number) {
    url.search = new URLSearchParams({ step: number });
    return location.replace(url);
  }
  document.querySelector(number ? `#step-${number}` : ".span[data-focus]")?.scrollIntoView({ block: "center" });
}

addEventListener("hashchange", showStep);
showStep();
