// Draws each chart once it comes into view. Plotly is large, so it loads only then.
"use strict";

const charts = (() => {
  const source = document.currentScript.dataset.plotly;
  const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross", "triangle-down", "star"];
  const DASHES = ["solid", "dash", "dot", "dashdot", "longdash"];
  const FEWEST_FOR_A_SHAPE = 20;
  let loading;

  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const palette = () => colour("lines").split(/,\s*/);
  // Plotly reads some HTML in its labels, links too.
  const text = (value) => String(value).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

  function axis(title, more) {
    const ink = { gridcolor: colour("rule"), linecolor: colour("rule"), zeroline: false, automargin: true };
    return { ...ink, minorloglabels: "complete", exponentformat: "none", title: { text: text(title), standoff: 8 }, ...more };
  }

  async function draw(element, traces, layout) {
    loading ??= window.Plotly ?? new Promise((resolve) => {
      document.head.append(Object.assign(document.createElement("script"), { src: source, onload: resolve }));
    });
    await loading;
    const shared = {
      font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("muted") },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      margin: { l: 10, r: 10, t: 10, b: 10 },
      showlegend: false,
      hoverlabel: { bgcolor: colour("card"), bordercolor: colour("muted"), font: { color: colour("ink") } },
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    };
    const config = { displayModeBar: false, responsive: true, showTips: false };
    return Plotly.react(element, traces, { ...shared, ...layout }, config);
  }

  const kinds = {
    lines(element, chart) {
      const traces = chart.lines.map(({ name, x, y }, at) => ({
        x, y,
        name: text(name),
        mode: chart.ticks ? "lines+markers" : "lines",
        line: { color: palette()[at % palette().length], dash: DASHES[at % DASHES.length], width: 1.8 },
        marker: { symbol: SYMBOLS[at % SYMBOLS.length], size: 8 },
      }));
      const type = chart.log ? "log" : "linear";
      const tickvals = chart.ticks ? [...new Set(chart.lines.flatMap(({ x }) => x))] : undefined;
      return draw(element, traces, {
        xaxis: axis(chart.x, { type, tickvals }),
        yaxis: axis(chart.y, { type }),
        showlegend: chart.ticks,
        legend: { orientation: "h", yanchor: "bottom", y: 1 },
        hovermode: "x unified",
      });
    },
    tradeoff(element, chart) {
      const traces = chart.lines.map(({ name, x, y, labels }, at) => ({
        x, y,
        name: text(name),
        text: labels.map(text),
        mode: "markers+text",
        textposition: "middle right",
        cliponaxis: false,
        marker: { color: palette()[at % palette().length], symbol: SYMBOLS[at % SYMBOLS.length], size: 10 },
      }));
      return draw(element, traces, {
        xaxis: axis(chart.x),
        yaxis: axis(chart.y, { type: "log" }),
        showlegend: true,
        legend: { orientation: "h", yanchor: "bottom", y: 1 },
        margin: { l: 10, r: 40, t: 10, b: 10 },
      });
    },
    distributions(element, chart) {
      const traces = chart.rows.map(({ name, values }, at) => ({
        type: "violin", orientation: "h", x: values, y0: text(name), name: text(name),
        side: "positive", spanmode: "hard", width: 1, points: "all", pointpos: -0.35, jitter: 0.3,
        hoveron: "points", hoverinfo: "x",
        // A few samples have no shape to show.
        ...(values.length < FEWEST_FOR_A_SHAPE
          ? { line: { width: 0 }, fillcolor: "rgba(0,0,0,0)", pointpos: 0, marker: { size: 8, color: palette()[at] } }
          : { box: { visible: true }, line: { color: palette()[at], width: 1.3 }, marker: { size: 3, opacity: 0.6 } }),
      }));
      const categoryarray = traces.map(({ name }) => name).reverse();
      return draw(element, traces, {
        xaxis: axis(chart.x),
        yaxis: axis("", { type: "category", categoryarray, showgrid: false, fixedrange: true }),
      });
    },
  };

  const watcher = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      const chart = JSON.parse(target.firstElementChild.textContent);
      const redraw = () => kinds[chart.kind](target, chart);
      document.addEventListener("theme", redraw);
      redraw();
    }
  }, { rootMargin: "600px" });
  document.querySelectorAll("[data-chart]").forEach((element) => watcher.observe(element));

  return { axis, colour, draw, palette, text };
})();
