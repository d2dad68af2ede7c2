// Draws each chart once it comes into view. Plotly is large, so it loads only then.
"use strict";

const charts = (() => {
  const source = document.currentScript.dataset.plotly;
  const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "cross", "triangle-down", "star"];
  const DASHES = ["solid", "dash", "dot", "dashdot", "longdash"];
  const FEWEST_FOR_A_SHAPE = 20;
  const TICK_PIXELS = 110;
  let loading;

  const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  const palette = () => colour("lines").split(/,\s*/);
  // Plotly reads some HTML in its labels, links too.
  const text = (value) => String(value).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

  function axis(title, more) {
    const ink = { gridcolor: colour("rule"), linecolor: colour("rule"), zeroline: false, automargin: true };
    return { ...ink, minorloglabels: "complete", exponentformat: "none", title: { text: text(title), standoff: 8 }, ...more };
  }

  // The look of the line at this place. Once the colours are used up, dashes tell lines apart.
  function style(at) {
    const color = palette()[at % palette().length];
    const dash = DASHES[Math.floor(at / palette().length) % DASHES.length];
    return { line: { color, dash, width: 1.5 }, marker: { color, symbol: SYMBOLS[at % SYMBOLS.length] } };
  }

  // Labels for some of the points from `first` to `last`, evenly spaced and far enough apart to read.
  function ticks(box, points, first, last) {
    const stride = Math.ceil((last - first + 1) / Math.max(1, (box.clientWidth - TICK_PIXELS) / TICK_PIXELS));
    const tickvals = [];
    for (let at = last; at >= first; at -= stride) tickvals.unshift(at);
    const label = ({ commit, time }) => [commit?.slice(0, 7), time?.slice(0, 10)].filter(Boolean).map(text).join("<br>");
    return { tickvals, ticktext: tickvals.map((at) => label(points[at])), tickangle: 0 };
  }

  // Draws again for another theme, or another width.
  function keep(box, redraw) {
    let width = box.clientWidth;
    document.addEventListener("theme", redraw);
    new ResizeObserver(() => {
      if (box.clientWidth && box.clientWidth !== width) redraw();
      width = box.clientWidth;
    }).observe(box);
    redraw();
  }

  async function draw(box, traces, layout, options) {
    loading ??= window.Plotly ?? new Promise((resolve) => {
      document.head.append(element("script", { src: source, onload: resolve }));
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
    const config = { displayModeBar: false, responsive: true, showTips: false, ...options };
    return Plotly.react(box, traces, { ...shared, ...layout }, config);
  }

  const kinds = {
    lines(box, chart) {
      const traces = chart.lines.map(({ name, x, y }, at) => ({
        x, y,
        name: text(name),
        mode: chart.ticks ? "lines+markers" : "lines",
        line: { color: palette()[at % palette().length], dash: DASHES[at % DASHES.length], width: 1.8 },
        marker: { symbol: SYMBOLS[at % SYMBOLS.length], size: 8 },
      }));
      const type = chart.log ? "log" : "linear";
      const tickvals = chart.ticks ? [...new Set(chart.lines.flatMap(({ x }) => x))] : undefined;
      return draw(box, traces, {
        xaxis: axis(chart.x, { type, tickvals }),
        yaxis: axis(chart.y, { type }),
        showlegend: chart.ticks,
        legend: { orientation: "h", yanchor: "bottom", y: 1 },
        hovermode: "x unified",
      });
    },
    trend(box, { lines, moments, y: unit, log }) {
      const when = moments.map(({ commit, time }) => text([commit?.slice(0, 10), time].filter(Boolean).join(" ")));
      const traces = lines.map(({ name, y, style: at }) => ({
        y, name: text(name), text: when, mode: moments.length > FEWEST_FOR_A_SHAPE ? "lines" : "lines+markers",
        hovertemplate: `%{y:.3~g} ${text(unit)}<br>%{text}`,
        ...style(at),
      }));
      return draw(box, traces, {
        xaxis: axis("", { showgrid: false, fixedrange: true, ...ticks(box, moments, 0, moments.length - 1) }),
        yaxis: axis(unit, { type: log ? "log" : "linear", rangemode: "tozero", fixedrange: true }),
        showlegend: true,
        legend: { orientation: "h", yanchor: "bottom", y: 1 },
        margin: { l: 10, r: 40, t: 10, b: 10 },
        hovermode: "closest",
      });
    },
    tradeoff(box, chart) {
      const traces = chart.lines.map(({ name, x, y, labels }, at) => ({
        x, y,
        name: text(name),
        text: labels.map((label) => text(`${name} ${label}`)),
        mode: "markers",
        hoverinfo: "text+y",
        cliponaxis: false,
        marker: { color: palette()[at % palette().length], symbol: SYMBOLS[at % SYMBOLS.length], size: 10 },
      }));
      // Every compiler gets the same integers, so a precision has one loss.
      const losses = new Map(chart.lines.flatMap(({ x, labels }) => x.map((loss, at) => [loss, labels[at]])));
      const ticktext = [...losses].map(([loss, label]) => `${text(label)}<br>${Number(loss.toPrecision(2))}`);
      return draw(box, traces, {
        xaxis: axis(chart.x, { tickvals: [...losses.keys()], ticktext }),
        yaxis: axis(chart.y, { type: "log" }),
        showlegend: true,
        legend: { orientation: "h", yanchor: "bottom", y: 1 },
        margin: { l: 10, r: 40, t: 10, b: 10 },
      });
    },
    distributions(box, chart) {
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
      return draw(box, traces, {
        xaxis: axis(chart.x),
        yaxis: axis("", { type: "category", categoryarray, showgrid: false, fixedrange: true }),
      });
    },
  };

  const watcher = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      const chart = JSON.parse(target.firstElementChild.textContent);
      keep(target, () => kinds[chart.kind](target, chart));
    }
  }, { rootMargin: "600px" });
  document.querySelectorAll("[data-chart]").forEach((box) => watcher.observe(box));

  return { axis, colour, draw, keep, style, text, ticks };
})();
