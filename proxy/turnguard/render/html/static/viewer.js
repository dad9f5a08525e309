// Every page works without this script. It adds keyboard shortcuts, the theme switch, local
// times, and polling for new exchanges.
"use strict";

const POLL_MS = 2000;
const TIMEOUT_MS = 10_000;
const DOWN = "The viewer does not answer, so this page may be out of date.";
const STALE = {
  401: "Sign in again to keep this page up to date.",
  410: "The store was replaced or pruned, so this page is out of date.",
  503: "The store does not answer, so this page may be out of date.",
};
const ARROWS = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" };
const root = document.documentElement;
const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];

function storedTheme(theme) {
  try {
    if (theme === undefined) return localStorage.getItem("theme");
    localStorage.setItem("theme", theme);
  } catch {
    // Storage is turned off, so the choice lasts for this page only.
  }
  return theme;
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  // Choosing the system's own theme goes back to following the system.
  root.dataset.theme = storedTheme(next === system ? "" : next);
}

function localTime(iso) {
  const moment = new Date(iso);
  const day = moment.toLocaleDateString([], { month: "short", day: "numeric" });
  const clock = moment.toLocaleTimeString([], { hourCycle: "h23" });
  return moment.toDateString() === new Date().toDateString() ? clock : `${day}, ${clock}`;
}

function showLocalTimes() {
  for (const time of all("time")) time.textContent = localTime(time.dateTime);
  for (const title of all("[data-from]")) {
    title.textContent = title.textContent.replace(/from .*/, `from ${localTime(title.dataset.from)}`);
  }
}

function move(by) {
  const stops = all("[data-stop]");
  const at = stops.indexOf(document.activeElement);
  const firstInView = stops.find((stop) => stop.getBoundingClientRect().top >= 0);
  const next = at < 0 ? firstInView : stops[at + by];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
  else if (event.key === "/") search();
  else if (event.key in ARROWS && event.target.closest(".bars")) event.target[ARROWS[event.key]]?.focus();
  else if (!press(event.key)) return;
  event.preventDefault();
}

function press(key) {
  const control = all("[data-key]").find((element) => element.dataset.key === key);
  control?.click();
  return control;
}

function search() {
  const field = one("[type=search]");
  if (field) field.select();
  else location.assign("/exchanges#search");
  field?.focus();
}

function highlightPair(event) {
  const call = event.target.closest?.("[data-call]")?.dataset.call;
  for (const block of all("[data-call]")) {
    block.classList.toggle("paired", block.dataset.call === call);
  }
}

// Rows are replaced only while the user is not using them. Otherwise a button offers a reload.
function canRefreshInPlace(results) {
  const inUse = results.querySelector(".rows:hover, :focus") || String(getSelection());
  return results.hasAttribute("data-newest") && scrollY === 0 && !inUse;
}

async function showNewExchanges(count) {
  const news = one("#news");
  const results = one("#results");
  if (results && canRefreshInPlace(results)) {
    const html = await (await fetch(location.href)).text();
    const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("#results");
    if (fresh && canRefreshInPlace(results)) {
      results.replaceWith(fresh);
      return showLocalTimes();
    }
  }
  news.textContent = `${count.toLocaleString()} new exchange${count === 1 ? "" : "s"}`;
  news.hidden = false;
}

function addTagsToMenu(tags) {
  const menu = one("select[name=tag]");
  if (!menu) return;
  const known = new Set([...menu.options].map((option) => option.value));
  for (const tag of tags) if (!known.has(tag)) menu.add(new Option(tag, tag));
  menu.hidden = menu.length < 2;
}

// Returns the reason why the page is out of date, if it is.
async function checkForUpdates() {
  const source = one("[data-source]").dataset.source;
  const answer = await fetch(source, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!answer.ok) return STALE[answer.status] ?? DOWN;
  const { count, tags = [] } = await answer.json();
  addTagsToMenu(tags);
  if (count) await showNewExchanges(count);
  return "";
}

async function poll() {
  if (!document.hidden) {
    const reason = await checkForUpdates().catch(() => DOWN);
    one("#stale span").textContent = reason;
    one("#stale").hidden = !reason;
  }
  // Keep polling after a failure, because the viewer or the store may come back.
  setTimeout(poll, POLL_MS);
}

// An incident's link changes with its latest exchange, so its row has a stable id in data-stop.
const nameOf = (stop) => stop.dataset.stop || stop.href;

function rememberRow({ target }) {
  const row = target.closest("li, .block, .step");
  const stop = row?.querySelector("[data-stop]") ?? one("[data-stop]:focus");
  if (stop) history.replaceState({ stop: nameOf(stop) }, "");
}

// After Back, a browser restores the form's last values, which are not this page's filters.
function restore() {
  for (const form of all("form.filters")) form.reset();
  const stop = all("[data-stop]").find((each) => nameOf(each) === history.state?.stop);
  stop?.focus({ preventScroll: true });
}

function applyMenu(event) {
  const menu = event.target;
  if (event.key !== "Enter" || !menu.matches("select")) return;
  const applied = menu.querySelector("[selected]")?.value ?? "";
  if (menu.value === applied) return;
  // Enter would open a closed menu, and it sets an open one's value only after the key goes down.
  if (event.type === "keydown") event.preventDefault();
  else menu.form.requestSubmit();
}

function wireFilters(form) {
  // Arrow keys change a menu at every step, so keyboard users submit the form themselves.
  let isTyping = false;
  form.addEventListener("keydown", () => (isTyping = true));
  for (const type of ["keydown", "keyup"]) form.addEventListener(type, applyMenu);
  form.addEventListener("pointerdown", () => (isTyping = false));
  form.addEventListener("change", ({ target }) => {
    if (target.type !== "search" && !isTyping) form.requestSubmit();
  });
  // Empty fields would only clutter a link that someone wants to share.
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  });
  if (location.hash === "#search") search();
}

root.classList.add("js");
root.dataset.theme = storedTheme() || "";

addEventListener("DOMContentLoaded", () => {
  const keys = one("#keys");
  one("#theme").addEventListener("click", switchTheme);
  one("#help").addEventListener("click", () => (keys.open ? keys.close() : keys.showModal()));
  addEventListener("keydown", onKey);
  addEventListener("mouseover", highlightPair);
  addEventListener("focusin", highlightPair);
  addEventListener("click", rememberRow);
  addEventListener("pageshow", restore);
  one("#stale button").addEventListener("click", () => location.reload());
  showLocalTimes();
  all("form.filters").forEach(wireFilters);
  if (one("[data-source]")) setTimeout(poll, POLL_MS);
});
