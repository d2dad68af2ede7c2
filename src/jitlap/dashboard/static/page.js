// What every page has: state in the URL, the theme, data files, tables that fit a phone, and buttons that copy.
"use strict";

const root = document.currentScript.dataset.root;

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

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

// Gives undefined for a file that is not there.
function loadData(name) {
  return new Promise((resolve) => {
    const script = element("script", { src: `${root}data/${encodeURIComponent(name)}.js` });
    script.onload = script.onerror = () => resolve(script.data);
    document.head.append(script);
  });
}

function commitLink(commit, url) {
  const isLinked = url && /^\w+$/.test(commit ?? "");
  const link = isLinked ? { href: url.replace("{}", commit) } : {};
  return element(isLinked ? "a" : "span", { className: "mono", ...link }, commit?.slice(0, 10));
}

// The multiple of a unit in which a figure reads best, and its name.
const scaleFor = (value, scales) => scales.findLast(([size]) => size <= Math.abs(value)) ?? scales[0];

function figureOf(value, scales) {
  const [size, unit] = scaleFor(value, scales);
  return `${Number((value / size).toPrecision(4))} ${unit}`.trim();
}

// On a phone a row becomes a block, in which each cell needs its column's heading.
function labelCells(table) {
  const headings = [...(table.tHead?.rows[0].cells ?? [])].flatMap((cell) => [cell.textContent, ...Array(cell.colSpan - 1)]);
  for (const row of [...table.tBodies].flatMap((body) => [...body.rows])) {
    let column = 0;
    for (const cell of row.cells) {
      if ((column || cell.matches(".figure")) && headings[column]) cell.dataset.label = headings[column];
      cell.classList.toggle("blank", !cell.textContent.trim());
      column += cell.colSpan;
    }
  }
  table.classList.add("stacked");
}

function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const button = document.getElementById("theme");
  let chosen = null;
  const isDark = () => (chosen ? chosen === "dark" : system.matches);
  const apply = () => {
    document.documentElement.classList.toggle("dark", isDark());
    button.textContent = isDark() ? "Light" : "Dark";
    document.dispatchEvent(new Event("theme"));
  };
  try {
    chosen = localStorage.getItem("jitlap-theme");
  } catch {
    // Storage may be forbidden.
  }
  apply();
  system.addEventListener("change", apply);
  button.hidden = false;
  button.addEventListener("click", () => {
    chosen = isDark() ? "light" : "dark";
    apply();
    localStorage.setItem("jitlap-theme", chosen);
  });
}

function setUpCopying() {
  for (const code of navigator.clipboard ? document.querySelectorAll(".command code") : []) {
    const button = element("button", { type: "button" }, "Copy");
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
document.querySelectorAll("table:not(.diff, .intervals)").forEach(labelCells);
setUpCopying();
if (document.querySelector("#stale") && document.querySelector("#built time")) {
  warnIfStale(document.querySelector("#stale"), document.querySelector("#built time"));
}
addEventListener("hashchange", openTarget);
openTarget();
