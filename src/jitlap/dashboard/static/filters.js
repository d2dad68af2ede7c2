// What every page has: the theme, filters that live in the URL, and buttons that copy a command.
"use strict";

const query = {
  get: (name) => new URLSearchParams(location.search).get(name) ?? "",
  set(values) {
    const url = new URL(location.href);
    for (const [name, value] of Object.entries(values)) {
      if (value) url.searchParams.set(name, value);
      else url.searchParams.delete(name);
    }
    try {
      history.replaceState(null, "", url);
    } catch {
      // Some browsers allow none of this for a file.
    }
  },
};

function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const button = document.getElementById("theme");
  const apply = (isDark) => {
    document.documentElement.classList.toggle("dark", isDark);
    button.textContent = isDark ? "Light" : "Dark";
    document.dispatchEvent(new Event("theme"));
  };
  let chosen = null;
  try {
    chosen = localStorage.getItem("jitlap-theme");
  } catch {
    // Storage may be forbidden.
  }
  apply(chosen ? chosen === "dark" : system.matches);
  system.addEventListener("change", () => apply(system.matches));
  button.hidden = false;
  button.addEventListener("click", () => {
    const isDark = button.textContent === "Dark";
    apply(isDark);
    if (isDark === system.matches) localStorage.removeItem("jitlap-theme");
    else localStorage.setItem("jitlap-theme", isDark ? "dark" : "light");
  });
}

function setUpFilters(form) {
  const fields = [...form.querySelectorAll("input, select")];
  const items = [...document.querySelectorAll("[data-item]")].map((element) => ({
    element,
    name: [...element.querySelectorAll("[data-name]")].map((part) => part.textContent.toLowerCase()).join(" "),
  }));
  const counted = items.filter(({ element }) => !("uncounted" in element.dataset));
  const apply = () => {
    const words = form.elements.k.value.toLowerCase().split(/\s+/);
    const choices = fields.filter((field) => field.name !== "k" && field.value);
    for (const { element, name } of items) {
      const isChosen = choices.every((field) => element.dataset[field.name] === field.value);
      element.hidden = !(isChosen && words.every((word) => name.includes(word)));
    }
    for (const group of document.querySelectorAll("[data-group]")) {
      group.hidden = !group.querySelector("[data-item]:not([hidden])");
    }
    const shown = counted.filter(({ element }) => !element.hidden).length;
    form.querySelector("output").textContent = shown < counted.length ? `${shown} of ${counted.length}` : "";
  };
  for (const field of fields) {
    const value = query.get(field.name);
    if (field.options && ![...field.options].some((option) => option.value === value)) field.add(new Option(value, value));
    field.value = value;
  }
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", () => {
    query.set(Object.fromEntries(fields.map((field) => [field.name, field.value])));
    apply();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.target.matches("input, select")) {
      event.preventDefault();
      form.elements.k.focus();
    }
  });
  const isFiltered = fields.some((field) => field.value);
  form.hidden = counted.length < 2 && !isFiltered;
  if (isFiltered) apply();
}

function setUpCopying() {
  for (const code of navigator.clipboard ? document.querySelectorAll(".command code") : []) {
    const button = Object.assign(document.createElement("button"), { type: "button", textContent: "Copy" });
    button.addEventListener("click", async () => {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    });
    code.after(button);
  }
}

function warnIfStale(warning, built) {
  const days = Math.floor((Date.now() - Date.parse(built.dateTime)) / 864e5);
  warning.textContent = `· This page was written ${days} days ago, and knows nothing newer`;
  warning.hidden = days < 2;
}

function openTarget() {
  const target = document.getElementById(location.hash.slice(1));
  if (target?.matches("details")) target.open = true;
}

setUpTheme();
document.querySelectorAll("form.filters").forEach(setUpFilters);
setUpCopying();
if (document.querySelector("#stale") && document.querySelector("#built time")) {
  warnIfStale(document.querySelector("#stale"), document.querySelector("#built time"));
}
addEventListener("hashchange", openTarget);
openTarget();
