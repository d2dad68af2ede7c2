// Filters that live in the URL. An item has data-item, and is found by its data-name parts and its other data.
"use strict";

const filters = (() => {
  const SHORTEST_ID = 4;
  const form = document.querySelector("form.filters");
  if (!form) return undefined;
  const fields = [...form.querySelectorAll("input, select")];
  let items, counted;

  function described(item) {
    const { ids = "", ...others } = item.dataset;
    const names = [...item.querySelectorAll("[data-name]")].map((part) => part.textContent);
    // An id counts only from its start, or short words would be found in most hashes.
    const own = ids.toLowerCase().split(" ").flatMap((id) => [id, id.split("-").at(-1)]);
    return { item, text: [...names, ...Object.values(others)].join(" ").toLowerCase(), ids: own };
  }

  function apply() {
    const words = form.elements.k.value.toLowerCase().split(/\s+/);
    const choices = fields.filter((field) => field.name !== "k" && field.value);
    for (const { item, text, ids } of items) {
      const has = (word) => text.includes(word) || (word.length >= SHORTEST_ID && ids.some((id) => id.startsWith(word)));
      item.hidden = !(choices.every((field) => item.dataset[field.name] === field.value) && words.every(has));
    }
    for (const group of document.querySelectorAll("[data-group]")) {
      group.hidden = !group.querySelector("[data-item]:not([hidden])");
    }
    const shown = counted.filter(({ item }) => !item.hidden).length;
    form.querySelector("output").textContent = shown < counted.length ? `${shown} of ${counted.length}` : "";
  }

  function refresh() {
    items = [...document.querySelectorAll("[data-item]")].map(described);
    counted = items.filter(({ item }) => !("uncounted" in item.dataset));
    const isFiltered = fields.some((field) => field.value);
    form.hidden = counted.length < 2 && !isFiltered;
    if (isFiltered) apply();
  }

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
  refresh();
  return { refresh };
})();
