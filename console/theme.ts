import { effect, signal } from "@preact/signals";

const KEY = "tidemark.theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const preferred = (): string => localStorage.getItem(KEY) ?? (system.matches ? "dark" : "light");

export const theme = signal(preferred());
system.addEventListener("change", () => (theme.value = preferred()));
effect(() => void document.documentElement.setAttribute("data-theme", theme.value));

export function switchTheme(): void {
  localStorage.setItem(KEY, theme.value === "dark" ? "light" : "dark");
  theme.value = preferred();
}

/** For a canvas, which cannot use the variables of theme.css by itself. */
export const colorOf = (name: string): string =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
