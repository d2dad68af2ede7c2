// One case over commits. The metric, the zoom and the chosen point live in the URL.
"use strict";

(() => {
  const data = JSON.parse(document.getElementById("data").textContent);
  const { commitUrl, rows } = window.jitlapPoints;
  const form = document.getElementById("view");
  const chart = document.getElementById("course");
  const table = document.getElementById("points");
  const FEWEST = 6;
  const WIDEST_LINEAR = 20;
  let metric, points, first, last, chosen, isListening;

  function load() {
    metric = data.metrics.find(({ name }) => name === form.elements.metric.value) ?? { name: "", unit: "", at: [] };
    const point = (at, more) => {
      const [rank, commit, subject, time, run, build] = rows[at];
      return { at, rank, commit, subject, time, run, build, ...more };
    };
    points = [
      ...metric.at.map((at, index) => point(at, { value: metric.values[index] })),
      ...data.failures.map(([at, status, reason]) => point(at, { status, reason })),
    ].sort((a, b) => a.rank - b.rank || a.at - b.at);
    const find = (name, otherwise) => {
      const index = points.findIndex(({ run }) => run === query.get(name));
      return index < 0 ? otherwise : index;
    };
    [first, last] = [find("from", 0), find("to", points.length - 1)].sort((a, b) => a - b);
    chosen = find("at", last);
  }

  const figure = (point) => point.status?.replaceAll("_", " ") ?? `${Number(point.value.toPrecision(4))} ${metric.unit}`;

  function element(tag, properties, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children.filter(Boolean));
    return made;
  }

  function commitOf({ commit }) {
    const isLinked = commitUrl && /^\w+$/.test(commit ?? "");
    const link = isLinked ? { href: commitUrl.replace("{}", commit) } : {};
    return element(isLinked ? "a" : "span", { className: "mono", ...link }, commit?.slice(0, 10));
  }

  const runOf = (point, label) => element("a", { href: `../runs/${point.run}.html` }, label);

  function describe() {
    const point = points[chosen];
    const parts = [element("b", {}, figure(point)), point.commit && commitOf(point), point.subject, point.build];
    parts.push(runOf(point, point.time ? `the run of ${point.time}` : "the run"), point.reason);
    document.getElementById("point").replaceChildren(...parts.filter(Boolean).flatMap((part) => [" · ", part]).slice(1));
    const cells = (one) => [
      element("td", { className: "nowrap" }, runOf(one, one.time ?? one.run)),
      element("td", {}, commitOf(one), " ", one.subject),
      element("td", { className: "figure" }, figure(one)),
      element("td", {}, one.reason ?? one.build),
    ];
    const listed = table.open ? points.slice(first, last + 1).reverse() : [];
    table.querySelector("tbody").replaceChildren(...listed.map((one) => element("tr", {}, ...cells(one))));
  }

  function ticks() {
    const count = Math.max(2, Math.min(last - first + 1, Math.floor(chart.clientWidth / 125)));
    const tickvals = Array.from({ length: count }, (_, at) => first + Math.round((at * (last - first)) / (count - 1)));
    const label = ({ commit, time }) => [commit?.slice(0, 7), time?.slice(0, 10)].filter(Boolean).map(charts.text);
    return { tickvals, ticktext: tickvals.map((at) => label(points[at]).join("<br>")), tickangle: 0 };
  }

  function marks() {
    const own = data.changes.filter((change) => change.metric === metric.name);
    const placed = own.map((change) => ({ ...change, x: points.findIndex(({ at }) => at === change.at) - 0.5 }));
    const shown = placed.filter(({ x }) => x >= first - 0.5 && x <= last).sort((a, b) => a.x - b.x);
    const ink = ({ verdict }) => charts.colour(verdict === "slower" ? "bad" : "good");
    return {
      shapes: shown.map((change) => ({
        type: "line", x0: change.x, x1: change.x, yref: "paper", y0: 0, y1: 1,
        line: { color: ink(change), width: 1.5, dash: change.verdict === "slower" ? "solid" : "dash" },
      })),
      annotations: shown.map((change, at) => ({
        x: change.x, yref: "paper", y: 1, yanchor: "bottom", yshift: 15 * (at % 2), showarrow: false,
        text: `${change.verdict === "slower" ? "▲" : "▼"} ${charts.text(change.label)}`,
        font: { color: ink(change), weight: 600 },
      })),
    };
  }

  async function show() {
    describe();
    const values = points.slice(first, last + 1).map(({ value }) => value).filter(Number.isFinite);
    const ends = values.length ? [Math.min(...values), Math.max(...values)] : [0, 1];
    const scale = form.elements.scale.value;
    const isLog = ends[0] > 0 && (scale === "log" || (!scale && ends[1] > WIDEST_LINEAR * ends[0]));
    const [low, high] = isLog ? ends.map(Math.log10) : ends;
    const pad = Math.max(0.08 * (high - low), isLog ? 0.01 : 0.02 * Math.abs(high)) || 1;
    const range = [scale === "zero" ? Math.min(0, low) : low - pad, high + pad];
    const bottom = range[0] + 0.025 * (range[1] - range[0]);
    const floor = isLog ? 10 ** bottom : bottom;
    const aside = 0.5 + 0.008 * (last - first);
    const trace = (keep, more) => {
      const x = points.map((_, at) => at).filter((at) => keep(points[at], at));
      const lines = (one) => [figure(one), `${one.commit?.slice(0, 10) ?? ""} ${one.subject?.slice(0, 60) ?? ""}`, one.time];
      const text = x.map((at) => lines(points[at]).filter(Boolean).map(charts.text).join("<br>"));
      return { x, y: x.map((at) => points[at].value ?? floor), text, hoverinfo: "text", mode: "markers", ...more };
    };
    const title = [metric.name, metric.unit].filter(Boolean).join(", ") + (metric.better === "higher" ? " (higher is better)" : "");
    await charts.draw(chart, [
      trace(({ status }) => !status, {
        mode: "lines+markers",
        line: { color: charts.palette()[0], width: 1.3 },
        marker: { size: last - first > 150 ? 3 : 6 },
      }),
      trace(({ status }) => status, { marker: { symbol: "x", size: 9, color: charts.colour("bad") } }),
      trace((_, at) => at === chosen, {
        hoverinfo: "skip",
        marker: { symbol: "circle-open", size: 14, color: charts.colour("ink"), line: { width: 2 } },
      }),
    ], {
      xaxis: charts.axis("", { range: [first - aside, last + aside], showgrid: false, showline: true, ...ticks() }),
      yaxis: charts.axis(title, { range, type: isLog ? "log" : "linear", fixedrange: true, visible: values.length > 0 }),
      margin: { l: 10, r: 40, t: 38, b: 10 },
      hovermode: "closest",
      ...marks(),
    });
    if (!isListening) {
      isListening = true;
      chart.on("plotly_click", (event) => update(first, last, event.points[0].x));
      chart.on("plotly_doubleclick", () => update(0, points.length - 1, chosen));
      chart.on("plotly_relayout", ({ "xaxis.range[0]": from, "xaxis.range[1]": to }) => {
        if (from !== undefined) update(Math.ceil(from), Math.floor(to), chosen);
      });
    }
  }

  function update(from, to, at) {
    const within = (value, least, most) => Math.min(Math.max(value, least), most);
    first = within(from, 0, points.length - 1);
    last = within(to, first, points.length - 1);
    chosen = within(at, first, last);
    const name = (index, usual) => (index === usual ? "" : points[index].run);
    query.set({ from: name(first, 0), to: name(last, points.length - 1), at: name(chosen, last) });
    show();
  }

  function frame(width, at) {
    const from = Math.max(0, Math.min(at - Math.floor(width / 2), points.length - 1 - width));
    update(from, from + width, at);
  }

  function move(by) {
    const at = Math.min(Math.max(chosen + by, 0), points.length - 1);
    if (at < first || at > last) frame(last - first, at);
    else update(first, last, at);
  }

  const zooms = {
    in: () => frame(Math.max(FEWEST, Math.floor((last - first) / 2)), chosen),
    out: () => frame(2 * (last - first) + 1, chosen),
    all: () => update(0, points.length - 1, chosen),
  };
  const keys = { ArrowLeft: () => move(-1), ArrowRight: () => move(1), Home: () => move(-Infinity), End: () => move(Infinity) };
  Object.assign(keys, { "+": zooms.in, "=": zooms.in, "-": zooms.out, 0: zooms.all });
  chart.addEventListener("keydown", (event) => {
    if (keys[event.key] && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      keys[event.key]();
    }
  });
  for (const [name, zoom] of Object.entries(zooms)) form.elements[name].addEventListener("click", zoom);
  form.addEventListener("input", () => {
    query.set({ metric: form.elements.metric.value, scale: form.elements.scale.value });
    load();
    show();
  });
  table.addEventListener("toggle", describe);
  document.addEventListener("theme", show);

  if (data.metrics.some(({ name }) => name === query.get("metric"))) form.elements.metric.value = query.get("metric");
  if (["zero", "log"].includes(query.get("scale"))) form.elements.scale.value = query.get("scale");
  load();
  if (points.length) show();
})();
