// Light or dark: as the system has it, until the user chooses.

const KEY = "trifurca-theme";
const root = document.documentElement;

export function restoreTheme() {
  const theme = storage()?.getItem(KEY);
  if (theme) root.dataset.theme = theme;
}

export function toggleTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  storage()?.setItem(KEY, root.dataset.theme);
}

/** A browser that is set to keep no site data throws. */
function storage() {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}
