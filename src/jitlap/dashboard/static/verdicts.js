// The verdicts of `jitlap compare`, as analysis/trends/run_to_run.py gives them.
"use strict";

const verdicts = (() => {
  const RAN = ["ok", "unchecked", "compiled"];
  const sum = (values) => values.reduce((total, value) => total + value, 0);
  const percent = (share) => `${(100 * share).toFixed(1)}%`;

  function quantile(values, share) {
    const ordered = [...values].sort((a, b) => a - b);
    const place = share * (ordered.length - 1);
    const [low, high] = [ordered[Math.floor(place)], ordered[Math.ceil(place)]];
    return low + (high - low) * (place % 1);
  }

  function deviation(values) {
    const mean = sum(values) / values.length;
    return Math.sqrt(sum(values.map((value) => (value - mean) ** 2)) / (values.length - 1));
  }

  // The share of Student's t within a bound, by the angle of that (Abramowitz and Stegun, 26.7.3 and 26.7.4).
  function within(angle, freedom) {
    const isOdd = freedom % 2;
    let [term, total] = [isOdd ? Math.cos(angle) : 1, 0];
    for (let power = isOdd; power <= freedom - 2; power += 2) {
      total += term;
      term *= (Math.cos(angle) ** 2 * (power + 1)) / (power + 2);
    }
    return isOdd ? (2 / Math.PI) * (angle + Math.sin(angle) * total) : Math.sin(angle) * total;
  }

  function studentT(freedom, errorRate) {
    let [low, high] = [0, Math.PI / 2];
    for (let halvings = 0; halvings < 50; halvings++) {
      const middle = (low + high) / 2;
      if (within(middle, freedom) < 1 - errorRate) low = middle;
      else high = middle;
    }
    return Math.sqrt(freedom) * Math.tan(low);
  }

  function noiseOf(noise, key, isBase, isHead) {
    const [list, residuals = [], tails = []] = noise.series[key] ?? [];
    const occasions = noise.occasions[list];
    const end = Math.min(residuals.length, ...tails.filter((at) => !occasions.slice(at).some((own) => isBase.has(own))));
    return residuals.slice(0, end).filter((_, at) => !isHead.has(occasions[at]));
  }

  function judge(index, metric, sides, noise, t) {
    const hasRatio = sides.flat().every((value) => value > 0);
    const level = (values) => (hasRatio ? Math.exp(sum(values.map(Math.log)) / values.length) : quantile(values, 0.5));
    const [base, head] = sides.map(level);
    const row = { metric, base, head, ratio: hasRatio ? head / base : undefined, verdict: "unsure" };
    if (metric.unit.endsWith("/s") && head <= 0 && base > 0) return { ...row, verdict: "slower", reason: "it fell to zero" };
    if (noise.length < index.fewestRuns) {
      return { ...row, reason: `the history has ${noise.length} of the ${index.fewestRuns} runs that it takes to know its noise` };
    }
    const share = head === base ? 0 : Math.abs(head - base) / (Math.abs(base) || Math.abs(head));
    const centre = hasRatio ? Math.log(head / base) : Math.sign(head - base) * Math.log1p(share);
    const median = quantile(noise, 0.5);
    const seen = quantile(noise.map((value) => Math.abs(value - median)), index.sampledShare);
    const reach = Math.max(t(noise.length - 1) * deviation(noise), seen);
    const width = Math.min(reach * Math.sqrt(sum(sides.map((values) => 1 / values.length))), 100);
    if (hasRatio) Object.assign(row, { low: Math.exp(centre - width), high: Math.exp(centre + width) });
    else row.reason = "it has values of zero or less, which have no ratio";
    const [worse, limit] = [metric.better === "lower" ? centre : -centre, Math.log1p(metric.margin)];
    if (Math.abs(worse) > Math.max(width, limit)) row.verdict = worse > 0 ? "slower" : "faster";
    else if (Math.abs(worse) + width <= limit) row.verdict = "same";
    else row.reason = `its runs vary by ${percent(Math.expm1(deviation(noise)))}, against a margin of ${percent(metric.margin)}`;
    return row;
  }

  function casesOf(index, side) {
    return new Map(side.cases.map(([subject, status, reason, suite, workload, build, values]) => {
      const [name, hardware, series] = index.cases[subject];
      return [subject, { name, hardware, series, status, reason, suite, workload, build, values }];
    }));
  }

  // Leaves out the hardware that one side lacks, and the suites that only the base ran.
  function narrow(base, head, notes) {
    const [before, after] = [base, head].map((side) => new Set([...side.values()].map(({ hardware }) => hardware)));
    if (![...before].some((hardware) => after.has(hardware))) {
      throw new RangeError(`The base ran on ${[...before].at(-1)}, and the head on ${[...after].at(-1)}. Choose sides on like hardware, or give jitlap --any-hardware.`);
    }
    for (const [name, side, other] of [["base", base, after], ["head", head, before]]) {
      for (const [subject, { hardware }] of side) {
        if (!other.has(hardware) && side.delete(subject)) notes.add(`only the ${name} ran on ${hardware}, so that is left out`);
      }
    }
    const suites = new Set([...head.values()].map(({ suite }) => suite));
    const unasked = [...base].filter(([subject, { suite }]) => !suites.has(suite) && !head.has(subject));
    for (const [subject, { suite }] of unasked.length < base.size ? unasked : []) {
      base.delete(subject);
      notes.add(`only the base ran the suite ${suite ?? "with no name"}, so that is left out`);
    }
  }

  function turn(before, after) {
    const reason = after?.reason ?? before?.reason;
    if (!before) return { verdict: RAN.includes(after.status) ? "new" : "new failure", status: after.status, reason };
    if (!after) return { verdict: "vanished" };
    const [ran, runs] = [before, after].map(({ status }) => RAN.includes(status));
    if (ran && runs) return undefined;
    if (runs) return { verdict: "mended", status: after.status };
    const isNew = ran || (after.status === "wrong" && before.status !== "wrong");
    return { verdict: isNew ? "new failure" : "still broken", status: after.status, reason };
  }

  function compare(index, ...sides) {
    const [base, head] = sides.map((side) => casesOf(index, side));
    const [rows, pairs, notes] = [[], [], new Set()];
    narrow(base, head, notes);
    for (const subject of new Set([...head.keys(), ...base.keys()])) {
      const [before, after] = [base.get(subject), head.get(subject)];
      const [own, turned] = [after ?? before, turn(before, after)];
      const differ = (name) => before?.[name] && after?.[name] && before[name] !== after[name];
      if (differ("workload")) notes.add(`the workload of ${own.name} was edited between the sides`);
      if (differ("build")) notes.add(`the base has ${before.build}, and the head ${after.build}`);
      if (turned) rows.push({ case: own, primary: true, ...turned });
      const shared = turned ? [] : Object.keys(before.values);
      const isTimed = shared.some((at) => at in after.values && index.metrics[at].isLatency);
      for (const at of shared) {
        const metric = index.metrics[at];
        const row = { case: own, primary: !isTimed || metric.isLatency };
        if (at in after.values) pairs.push([row, metric, [before.values[at], after.values[at]], `${subject} ${at}`]);
        else rows.push({ ...row, primary: true, verdict: "vanished", reason: `it lacks ${metric.name}` });
      }
    }
    const [known, [isBase, isHead]] = [[], sides.map(({ occasions }) => new Set(occasions))];
    const t = (freedom) => (known[freedom] ??= studentT(freedom, index.errorRate / pairs.length));
    for (const [row, metric, values, key] of pairs) {
      rows.push({ ...row, ...judge(index, metric, values, noiseOf(index.noise, key, isBase, isHead), t) });
    }
    return { rows, notes: [...notes] };
  }

  return { compare };
})();
