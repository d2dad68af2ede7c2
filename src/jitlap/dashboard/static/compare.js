// Any two commits, branches or runs. The sides live in the URL.
"use strict";

(async () => {
  const form = document.getElementById("sides");
  const answer = document.getElementById("answer");
  const table = answer.querySelector("table");
  const SHORTEST_ID = 4;
  const MOST_OFFERED = 1000;
  // The gravest first.
  const MARKS = {
    "new failure": ["bad", "✕"], slower: ["bad", "▲"], vanished: ["warn", "!"], unsure: ["warn", "?"],
    "still broken": ["warn", "✕"], faster: ["good", "▼"], mended: ["good", "✓"], new: ["plain", "+"], same: ["plain", "="],
  };
  const ORDER = Object.keys(MARKS);
  const index = await loadData("sides");
  let asked = 0;

  function find(given) {
    const text = given.trim().replace(/^(refs\/)?(heads\/|remotes\/)?(origin\/)?/, "");
    const exact = index.sides.find(({ name }) => name === given.trim()) ?? index.sides.find(({ name }) => name === text);
    const id = Object.hasOwn(index.tags, text) ? index.tags[text] : text.toLowerCase();
    const isNamed = ({ name }) => Math.min(name.length, id.length) >= SHORTEST_ID && (name.startsWith(id) || id.startsWith(name));
    const commits = index.sides.filter((side) => side.kind === "commit" && /^[0-9a-f]+$/.test(id) && isNamed(side));
    if (exact || commits.length === 1) return exact ?? commits[0];
    if (/^HEAD$|[~^]/.test(text)) throw new RangeError(`Only git knows “${given}”. Give that commit's id.`);
    throw new RangeError(commits.length
      ? `“${given}” is the start of ${commits.length} commits. Give more of it.`
      : `The history has no results for “${given}”. Give a commit, a branch, a tag or the id of a run.`);
  }

  function badge(word) {
    const [tone, sign] = MARKS[word];
    return element("span", { className: `badge ${tone}` }, element("i", { ariaHidden: "true" }, sign), ` ${word}`);
  }

  const change = (ratio) => (ratio - 1).toLocaleString("en", { style: "percent", signDisplay: "always", minimumFractionDigits: 1 });

  function rowOf({ case: own, metric, verdict, status, base, head, ratio, low, high, reason }, namesHardware) {
    const address = `series/${own.series}.html${metric ? `?metric=${encodeURIComponent(metric.name)}` : ""}`;
    const name = element(own.series ? "a" : "span", own.series ? { href: address } : {}, own.name);
    const about = [namesHardware && own.hardware, status?.replaceAll("_", " "), reason].filter(Boolean).join(" · ");
    const figure = (text) => element("td", { className: "figure" }, text);
    const row = element("tr", {},
      element("td", { className: "subject" }, name, about && element("small", {}, about)),
      element("td", {}, badge(verdict)),
      element("td", {}, metric && metric.name + (metric.better === "higher" ? " (higher is better)" : "")),
      ...[base, head].map((value) => figure(metric && figureOf(value, metric.scales))),
      figure(ratio && element("b", {}, change(ratio))),
      element("td", { className: "nowrap" }, low && `${change(low)} to ${change(high)}`));
    Object.assign(row.dataset, { item: "", verdict, words: `${own.name} ${own.hardware} ${metric?.name ?? status ?? ""}` });
    return row;
  }

  function say(tone, headline, ...lines) {
    const sign = element("i", { ariaHidden: "true" }, { bad: "✕", warn: "!", good: "✓" }[tone]);
    const verdict = document.getElementById("verdict");
    verdict.className = `verdict ${tone}`;
    verdict.replaceChildren(element("h2", {}, sign, ` ${headline}`), ...lines);
  }

  function sideLine(label, { kind, name, commit, subject, time }) {
    const parts = [kind !== "commit" && name, commit && commitLink(commit, index.commitUrl), subject, time].filter(Boolean);
    return element("p", {}, element("b", {}, `${label} `), ...parts.flatMap((part) => [" · ", part]).slice(1));
  }

  function present(sides, { rows, notes }) {
    const counted = rows.filter(({ primary, verdict }) => primary || ["slower", "faster"].includes(verdict));
    const counts = ORDER.map((word) => [word, counted.filter(({ verdict }) => verdict === word).length]).filter(([, count]) => count);
    const isJudged = rows.some(({ metric }) => metric);
    const headline = counts.map(([word, count]) => `${count} ${word}${word === "new failure" && count > 1 ? "s" : ""}`).join(", ");
    const tone = MARKS[counts[0]?.[0]]?.[0];
    say(tone === "bad" ? tone : tone === "warn" || !isJudged ? "warn" : "good", headline || "The sides have no case in common",
      sideLine("base", sides[0]), sideLine("head", sides[1]));
    const size = ({ ratio }) => Math.abs(Math.log(ratio ?? 1));
    const shown = (form.elements.full.checked ? rows : counted).sort((a, b) => ORDER.indexOf(a.verdict) - ORDER.indexOf(b.verdict) || size(b) - size(a));
    const namesHardware = new Set(rows.map((row) => row.case.hardware)).size > 1;
    table.tBodies[0].replaceChildren();
    for (const row of shown) table.tBodies[0].append(rowOf(row, namesHardware));
    labelCells(table);
    const all = [...sides.flatMap((side) => side.notes ?? []), ...notes];
    answer.querySelector(".notes").replaceChildren(...all.map((note) => element("li", {}, note)));
    answer.querySelector("code").textContent = command(sides);
    answer.hidden = false;
    filters.refresh();
  }

  function command(sides) {
    const quoted = ({ name }) => (/^\w[\w./-]*$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`);
    const named = sides[0].kind === "baseline" ? sides.slice(1) : sides;
    return ["jitlap compare", ...(named.some(({ name }) => name.startsWith("-")) ? ["--"] : []), ...named.map(quoted)].join(" ");
  }

  async function show() {
    const turn = ++asked;
    try {
      if (!index.sides.length) throw new RangeError("The history has no results yet.");
      const head = form.elements.head.value ? find(form.elements.head.value) : index.sides[0];
      const branch = index.sides.find(({ kind, commit }) => kind === "branch" && commit === head.commit);
      const named = form.elements.base.value || head.base || branch?.base;
      if (!named) throw new RangeError(`Name a base to compare ${head.name} with.`);
      const sides = [find(named), head];
      [form.elements.base.placeholder, form.elements.head.placeholder] = sides.map(({ name }) => name);
      const results = await Promise.all(sides.map(({ file }) => loadData(`side-${file}`)));
      if (!results.every(Boolean)) throw new RangeError("The history has changed. Load this page again.");
      if (turn === asked) present(sides, verdicts.compare(index, ...results));
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      answer.hidden = true;
      say("warn", error.message);
    }
  }

  function update() {
    const { base, head, full } = form.elements;
    query.set({ base: base.value.trim(), head: head.value.trim(), full: full.checked && "1" });
    show();
  }

  for (const kind of ["branch", "commit", "run"]) {
    const offered = index.sides.filter((side) => side.kind === kind).slice(0, MOST_OFFERED);
    const option = ({ name, subject, time }) => new Option([kind, subject, time].filter(Boolean).join(" · "), name);
    document.getElementById("known").append(...offered.map(option));
  }
  for (const name of ["base", "head"]) form.elements[name].value = query.get(name);
  form.elements.full.checked = Boolean(query.get("full"));
  form.addEventListener("change", update);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    update();
  });
  form.elements.swap.addEventListener("click", () => {
    const [base, head] = [form.elements.base, form.elements.head];
    [base.value, head.value] = [head.value || head.placeholder, base.value || base.placeholder];
    update();
  });
  form.hidden = false;
  show();
})();
