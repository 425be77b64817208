// A classic script, not a module: it must set the theme before the first paint.
{
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");
  const chosen = () => localStorage.getItem("theme") ?? systemTheme();
  const apply = () => {
    root.dataset.theme = chosen();
    document.dispatchEvent(new Event("dizgin:theme"));
  };

  document.addEventListener("click", (event) => {
    if (!event.target.closest("[data-theme-toggle]")) return;
    const next = chosen() === "dark" ? "light" : "dark";
    // Choosing what the system already says goes back to following it.
    if (next === systemTheme()) localStorage.removeItem("theme");
    else localStorage.setItem("theme", next);
    apply();
  });
  system.addEventListener("change", apply);
  addEventListener("storage", apply);
  apply();
}
