// Cases over commits: this page's own, and any that are added to it. The whole view lives in the URL.
"use strict";

(async () => {
  const form = document.getElementById("view");
  const chart = document.getElementById("course");
  const table = document.getElementById("points");
  const FEWEST = 6;
  const WIDEST_LINEAR = 20;
  const TAP_PIXELS = 8;
  const MOST_ADDED = 12;
  const ids = [...new Set([chart.dataset.series, ...query.get("with").split(",").filter((id) => /^\w+$/.test(id))])];
  const [{ commitUrl, rows }, ...loaded] = await Promise.all(["points", ...ids.map((id) => `series-${id}`)].map(loadData));
  let cases = loaded.filter(Boolean);
  // A line is a case with its points, and a column has the points that several cases have at one commit.
  let metric, lines, columns, first, last, chosen, isPinned, isListening;

  function load() {
    const own = cases.map(({ metrics }) => metrics.find(({ name }) => name === form.elements.metric.value));
    metric = own.find(Boolean) ?? { name: "", scales: [[1, ""]] };
    const byRank = new Map();
    lines = cases.map((data, index) => {
      const point = (at, more) => {
        const [rank, commit, subject, time, run, build] = rows[at];
        return { at, rank, commit, subject, time, run, build, ...more };
      };
      const series = own[index]?.unit === metric.unit ? own[index] : undefined;
      const points = [
        ...(series?.at.map((at, place) => point(at, { value: series.values[place] })) ?? []),
        ...data.failures.map(([at, status, reason]) => point(at, { status, reason })),
      ].sort((a, b) => a.rank - b.rank || a.at - b.at);
      points.forEach((one, place) => {
        // A commit with several points, as of nightly builds, has a column for each run.
        const isAlone = points[place - 1]?.rank !== one.rank && points[place + 1]?.rank !== one.rank;
        const own = byRank.get(one.rank) ?? byRank.set(one.rank, []).get(one.rank);
        const free = own.filter((column) => !column.points[index]);
        one.column = free.find(({ run }) => run === one.run) ?? (isAlone ? free[0] : undefined);
        if (!one.column) own.push(one.column = { ...one, points: [] });
        one.column.points[index] = one;
      });
      return { ...data, points };
    });
    columns = [...byRank.values()].flat().sort((a, b) => a.rank - b.rank || a.at - b.at);
    columns.forEach((column, x) => { column.x = x; });
    [first, last] = [find("from") ?? 0, find("to") ?? columns.length - 1].sort((a, b) => a - b);
    isPinned = find("at") !== undefined;
    chosen = find("at") ?? last;
    [first, last] = [Math.min(first, chosen), Math.max(last, chosen)];
  }

  // By its run, or for a rerun by the point that it went into.
  function find(name) {
    const run = query.get(name);
    const exact = columns.find(({ points }) => points.some((point) => point.run === run));
    const at = rows.findIndex((row) => row[4] === run);
    return (exact ?? (at < 0 ? undefined : columns.findLast((column) => column.rank === rows[at][0] && column.at <= at)))?.x;
  }

  // The words that tell a case from the others on the chart.
  function label({ case: name, hardware }) {
    const isShared = (word) => cases.every((other) => other.case.split(" ").includes(word));
    const words = name.split(" ").filter((word) => !isShared(word));
    return [...words, cases.some((other) => other.hardware !== hardware) ? hardware : ""].join(" ").trim() || name;
  }

  const figure = (point) => point.status?.replaceAll("_", " ") ?? figureOf(point.value, metric.scales);
  const runOf = (point, text) => element("a", { href: `../runs/${point.run}.html` }, text);
  const joined = (parts) => parts.filter(Boolean).flatMap((part) => [" · ", part]).slice(1);

  function describe() {
    const column = columns[chosen];
    const isAlone = lines.length === 1;
    const figures = lines.map((line, at) => column.points[at] && element("b", {}, !isAlone && `${label(line)} `, figure(column.points[at])));
    const before = columns.findLast(({ rank, commit }) => rank < column.rank && commit && commit !== column.commit);
    const sides = column.commit && before && new URLSearchParams({ base: before.commit, head: column.commit });
    document.getElementById("point").replaceChildren(...joined([
      ...figures, column.commit && commitLink(column.commit, commitUrl), column.subject, isAlone && column.build,
      sides && element("a", { href: `../compare.html?${sides}` }, "compare with the commit before"),
      runOf(column, column.time ? `the run of ${column.time}` : "the run"), isAlone && column.reason,
    ]));
    const cells = (one) => [
      element("td", { className: "nowrap" }, runOf(one, one.time ?? one.run)),
      element("td", {}, commitLink(one.commit, commitUrl), " ", one.subject),
      ...lines.map((_, at) => element("td", { className: "figure" }, one.points[at] && figure(one.points[at]))),
      element("td", {}, isAlone && (one.reason ?? one.build)),
    ];
    const headings = lines.map((line) => element("th", { className: "figure" }, isAlone ? "value" : label(line)));
    table.querySelector("thead tr").replaceChildren(element("th", {}, "run"), element("th", {}, "commit"), ...headings, element("th"));
    const listed = table.open ? columns.slice(first, last + 1).reverse() : [];
    table.querySelector("tbody").replaceChildren(...listed.map((one) => element("tr", {}, ...cells(one))));
    labelCells(table.querySelector("table"));
  }

  function marks() {
    const placed = lines.flatMap((line) => line.changes
      .filter((change) => change.metric === metric.name)
      .map((change) => ({ ...change, line, x: line.points.find(({ at }) => at === change.at)?.column.x - 0.5 })));
    const shown = placed.filter(({ x }) => x >= first - 0.5 && x <= last).sort((a, b) => a.x - b.x);
    const ink = ({ verdict }) => charts.colour(verdict === "slower" ? "bad" : "good");
    return {
      shapes: shown.map((change) => ({
        type: "line", x0: change.x, x1: change.x, yref: "paper", y0: 0, y1: 1,
        line: { color: ink(change), width: 1.5, dash: change.verdict === "slower" ? "solid" : "dash" },
      })),
      annotations: shown.map((change, at) => ({
        x: change.x, yref: "paper", y: 1, yanchor: "bottom", yshift: 15 * (at % 2), showarrow: false,
        text: charts.text(`${change.verdict === "slower" ? "▲" : "▼"} ${change.label}${lines.length > 1 ? ` ${label(change.line).slice(0, 20)}` : ""}`),
        font: { color: ink(change), weight: 600 },
      })),
    };
  }

  async function show() {
    if (!columns.length) return;
    describe();
    const seen = columns.slice(first, last + 1).flatMap(({ points }) => points.map(({ value }) => value)).filter(Number.isFinite);
    const [size, unit] = scaleFor(seen.at(-1) ?? 1, metric.scales);
    const ends = seen.length ? [Math.min, Math.max].map((end) => seen.reduce((a, b) => end(a, b)) / size) : [0, 1];
    const scale = form.elements.scale.value;
    const isLog = ends[0] > 0 && (scale === "log" || (!scale && ends[1] > WIDEST_LINEAR * ends[0]));
    const [low, high] = isLog ? ends.map(Math.log10) : ends;
    const pad = Math.max(0.08 * (high - low), isLog ? 0.01 : 0.02 * Math.abs(high)) || 1;
    const range = [scale === "zero" ? Math.min(0, low) : low - pad, high + pad];
    const bottom = range[0] + 0.025 * (range[1] - range[0]);
    const floor = isLog ? 10 ** bottom : bottom;
    const aside = 0.5 + 0.008 * (last - first);
    const trace = (points, name, more) => {
      const told = (one) => [`${name} ${figure(one)}`, `${one.commit?.slice(0, 10) ?? ""} ${one.subject?.slice(0, 60) ?? ""}`, one.time];
      const text = points.map((one) => told(one).filter(Boolean).map(charts.text).join("<br>"));
      const [x, y] = [points.map(({ column }) => column.x), points.map(({ status, value }) => (status ? floor : value / size))];
      return { x, y, text, hoverinfo: "text", mode: "markers", ...more };
    };
    const traces = lines.flatMap((line, at) => {
      const [look, name] = [charts.style(at), lines.length > 1 ? label(line) : ""];
      const marker = { ...look.marker, size: last - first > 150 ? 3 : 6 };
      const cross = { symbol: "x", size: 9, color: name ? look.line.color : charts.colour("bad") };
      return [
        trace(line.points.filter(({ status }) => !status), name, { ...look, marker, mode: "lines+markers" }),
        trace(line.points.filter(({ status }) => status), name, { marker: cross }),
      ];
    });
    const ring = { symbol: "circle-open", size: 14, color: charts.colour("ink"), line: { width: 2 } };
    traces.push(trace(columns[chosen].points.filter(Boolean), "", { hoverinfo: "skip", marker: ring }));
    const title = [metric.name, unit].filter(Boolean).join(", ") + (metric.better === "higher" ? " (higher is better)" : "");
    await charts.draw(chart, traces, {
      xaxis: charts.axis("", { range: [first - aside, last + aside], showgrid: false, showline: true, ...charts.ticks(chart, columns, first, last) }),
      yaxis: charts.axis(title, { range, type: isLog ? "log" : "linear", fixedrange: true, visible: seen.length > 0 }),
      margin: { l: 10, r: 40, t: 38, b: 10 },
      hovermode: "closest",
      ...marks(),
    }, { doubleClick: false });
    if (!isListening) {
      isListening = true;
      chart.on("plotly_relayout", ({ "xaxis.range[0]": from, "xaxis.range[1]": to }) => {
        if (from !== undefined) update(Math.ceil(from), Math.floor(to), chosen);
      });
    }
  }

  function update(from, to, at) {
    const within = (value, least, most) => Math.min(Math.max(value, least), most);
    first = within(from, 0, columns.length - 1);
    last = within(to, first, columns.length - 1);
    chosen = within(at, first, last);
    const name = (index, usual) => (index === usual ? "" : columns[index].run);
    query.set({ from: name(first, 0), to: name(last, columns.length - 1), at: name(chosen, isPinned ? -1 : last) });
    show();
  }

  function frame(width, at) {
    const from = Math.max(0, Math.min(at - Math.floor(width / 2), columns.length - 1 - width));
    update(from, from + width, at);
  }

  function choose(place) {
    const at = Math.min(Math.max(place, 0), columns.length - 1);
    isPinned = true;
    if (at < first || at > last) frame(last - first, at);
    else update(first, last, at);
  }

  // Plotly takes one tap for two clicks, so the column is found from the pointer itself.
  chart.addEventListener("pointerdown", (down) => {
    const area = chart.querySelector(".nsewdrag")?.getBoundingClientRect();
    const ended = new AbortController();
    addEventListener("pointercancel", () => ended.abort(), { signal: ended.signal });
    addEventListener("pointerup", (up) => {
      ended.abort();
      if (!area || down.button || Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) > TAP_PIXELS) return;
      const [from, to] = chart.layout.xaxis.range;
      choose(Math.min(Math.max(Math.round(from + ((down.clientX - area.left) / area.width) * (to - from)), first), last));
    }, { signal: ended.signal });
  });

  const zooms = {
    in: () => frame(Math.max(FEWEST, Math.floor((last - first) / 2)), chosen),
    out: () => frame(2 * (last - first) + 1, chosen),
    all: () => update(0, columns.length - 1, chosen),
  };
  const keys = { ArrowLeft: () => choose(chosen - 1), ArrowRight: () => choose(chosen + 1), Home: () => choose(0), End: () => choose(Infinity) };
  Object.assign(keys, { "+": zooms.in, "=": zooms.in, "-": zooms.out, 0: zooms.all });
  chart.addEventListener("keydown", (event) => {
    if (keys[event.key] && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      keys[event.key]();
    }
  });
  for (const [name, zoom] of Object.entries(zooms)) form.elements[name].addEventListener("click", zoom);

  function showLegend() {
    const entry = (data, at) => {
      const swatch = element("i", { className: `swatch ${charts.style(at).line.dash}` });
      swatch.style.borderColor = charts.style(at).line.color;
      const remove = element("button", { type: "button", ariaLabel: `Remove ${label(data)}` }, "✕");
      remove.addEventListener("click", () => setCases(cases.filter((other) => other !== data)));
      return element("li", {}, swatch, element("a", { href: `${data.id}.html` }, label(data)), at > 0 && remove);
    };
    document.getElementById("legend").replaceChildren(...(cases.length > 1 ? cases.map(entry) : []));
  }

  function setCases(wanted) {
    cases = wanted;
    query.set({ with: cases.slice(1).map(({ id }) => id).join(",") });
    load();
    showLegend();
    show();
  }

  async function add(more) {
    const added = await Promise.all(more.map((id) => loadData(`series-${id}`)));
    setCases([...cases, ...added.filter((data) => data && !cases.some(({ id }) => id === data.id))]);
  }

  const offered = new Map();
  form.elements.add.addEventListener("focus", async () => {
    const every = await loadData("cases");
    const namesHardware = every.some(([, , hardware]) => hardware !== every[0][2]);
    for (const [id, name, hardware] of every) offered.set(namesHardware ? `${name} on ${hardware}` : name, id);
    for (const name of offered.keys()) document.getElementById("known").append(new Option("", name));
  }, { once: true });
  form.elements.rivals?.addEventListener("click", ({ target }) => add(target.value.split(",")));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const field = form.elements.add;
    const words = field.value.toLowerCase().split(/\s+/);
    const matches = [...offered].filter(([name]) => words.every((word) => name.toLowerCase().includes(word)));
    if (matches.length && matches.length <= MOST_ADDED) {
      add(matches.map(([, id]) => id));
      field.value = "";
    } else {
      field.setCustomValidity(matches.length ? `${matches.length} series have these words. Add more words.` : "No series has these words.");
      field.reportValidity();
    }
  });
  form.addEventListener("input", ({ target }) => {
    target.setCustomValidity("");
    if (target.name !== "add") {
      query.set({ metric: form.elements.metric.value, scale: form.elements.scale.value });
      setCases(cases);
    } else if (offered.has(target.value)) {
      add([offered.get(target.value)]);
      target.value = "";
    }
  });
  table.addEventListener("toggle", () => {
    query.set({ table: table.open && "1" });
    if (columns.length) describe();
  });

  if ([...form.elements.metric.options].some(({ value }) => value === query.get("metric"))) form.elements.metric.value = query.get("metric");
  if (["zero", "log"].includes(query.get("scale"))) form.elements.scale.value = query.get("scale");
  table.open ||= Boolean(query.get("table"));
  load();
  charts.keep(chart, () => {
    showLegend();
    show();
  });
})();
