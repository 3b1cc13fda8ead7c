// Charts one scope's requests over time, against its pace. The plot is 100 by 100 units, stretched to fit.

const SERIES = ["accepted", "throttled", "failed"];
/** A break is drawn this wide, as a share of the time in which there was traffic. */
const BREAK_SHARE = 1 / 25;
/** A rate of fewer events than this, or over less time, would mislead. Counts are shown in its place. */
const MIN_CHARTED_EVENTS = 5;
const MIN_CHARTED_MILLIS = 1e3;

const total = (points, name) => points.reduce((sum, point) => sum + point[name], 0);

function shape(tag, attributes) {
  return set(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
}

/** Gives each point its `x` and `width`. A long pause, as between two runs, shrinks to a break. */
function layOut(points) {
  const busy = total(points, "span_ms");
  let length = 0;
  let end = points[0].at_ms;
  const placed = points.map((point) => {
    const gap = Math.max(0, point.at_ms - end);
    const followsBreak = gap > busy;
    const start = length + (followsBreak ? busy * BREAK_SHARE : gap);
    length = start + point.span_ms;
    end = point.at_ms + point.span_ms;
    return { ...point, start, followsBreak };
  });
  return placed.map((point) => ({ ...point, x: (100 * point.start) / length, width: (100 * point.span_ms) / length }));
}

/** A point counts as at least a second long. In a run's last, shorter one, a single request would look like a spike. */
const perMilli = (point, name) => point[name] / Math.max(point.span_ms, 1e3);

/** The top of the axis: a round rate, in the shortest unit in which it is 2 or more. */
function axisFor(points) {
  const busiest = Math.max(...points.map((point) => SERIES.reduce((sum, name) => sum + perMilli(point, name), 0)));
  const fastest = Math.max(...points.map((point) => (point.pace ?? 0) / 1e3));
  // A pace far above anything that was sent would flatten the bars.
  const peak = Math.max(busiest, Math.min(fastest, 2 * busiest));
  const [millis, unit] = UNITS.find(([millis]) => peak * millis >= 2) ?? UNITS.at(-1);
  const highest = Math.max(2, peak * millis);
  const power = 10 ** Math.floor(Math.log10(highest));
  const top = power * [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((step) => step * power >= highest);
  return { top, unit, height: (value) => (100 * value * millis) / top };
}

function bars(point, axis) {
  let y = 100;
  return SERIES.filter((name) => point[name]).map((name) => {
    const height = axis.height(perMilli(point, name));
    y -= height;
    return shape("rect", { class: name, x: point.x + point.width * 0.08, width: point.width * 0.84, y, height });
  });
}

function paceLine(points, axis) {
  const y = (point) => (point?.pace == null ? -1 : 100 - axis.height(point.pace / 1e3));
  const steps = points.map((point, index) => {
    const isJoined = y(points[index - 1]) >= 0 && !point.followsBreak;
    return y(point) < 0 ? "" : `${isJoined ? "L" : "M"}${point.x} ${y(point)}h${point.width}`;
  });
  return shape("path", { class: "pace", d: steps.join("") });
}

const pointAt = (points, x) => Math.max(0, points.findLastIndex((point) => point.x <= x));

function times(points) {
  const labels = [0, 25, 50, 75, 100].map((x) => {
    const point = points[pointAt(points, x)];
    return date(point.at_ms + point.span_ms * Math.min(1, (x - point.x) / point.width));
  });
  const isOneDay = labels[0].slice(0, 10) === labels.at(-1).slice(0, 10);
  return labels.map((label) => el("span", isOneDay ? label.slice(11, 19) : label.slice(5, 16)));
}

/** Lets a pointer or the arrow keys pick a point, and returns the line that shows its figures. */
function readout(plot, points) {
  const line = set(el("span"), { role: "status" });
  const cursor = plot.appendChild(shape("rect", { class: "cursor", height: 100, width: 0 }));
  let chosen = 0;
  const choose = (index) => {
    chosen = Math.max(0, Math.min(points.length - 1, index));
    const point = points[chosen];
    set(cursor, { x: point.x, width: point.width });
    line.textContent = dotted(
      `${date(point.at_ms).slice(11)}, ${duration(point.span_ms)}`,
      ...SERIES.map((name) => (point[name] || name === "accepted") && `${number(point[name])} ${name}`),
      point.pace != null && `pace ${rate(point.pace)}`,
      point.is_held && "held",
    );
  };
  plot.onpointermove = plot.onpointerdown = (event) => {
    const box = plot.getBoundingClientRect();
    choose(pointAt(points, (100 * (event.clientX - box.left)) / box.width));
  };
  plot.onkeydown = (event) => {
    const index = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: Infinity }[event.key];
    if (index === undefined) return;
    event.preventDefault();
    choose(index);
  };
  plot.onfocus = () => choose(chosen);
  plot.onblur = plot.onmouseleave = () => {
    set(cursor, { width: 0 });
    line.textContent = "";
  };
  return line;
}

function hasEnoughForRate(points) {
  const events = SERIES.reduce((sum, name) => sum + total(points, name), 0);
  return points.length > 1 && events >= MIN_CHARTED_EVENTS && total(points, "span_ms") >= MIN_CHARTED_MILLIS;
}

function tally(scope) {
  const counts = SERIES.filter((name) => scope[name] || name === "accepted");
  return el("ul.legend.tally", counts.map((name) => el(`li.${name}`, `${number(scope[name])} ${name}`)));
}

function chart(scope) {
  const points = layOut(scope.points);
  const axis = axisFor(points);
  const plot = shape("svg", {
    viewBox: "0 0 100 100",
    preserveAspectRatio: "none",
    tabindex: 0,
    role: "img",
    "aria-label": `Requests to ${scope.scope} over time. The left and right arrows read out each interval.`,
  });
  plot.append(
    ...points.filter((point) => point.is_held).map(({ x, width }) => shape("rect", { class: "held", x, width, height: 100 })),
    shape("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
    ...points.filter((point) => point.followsBreak).map(({ x }) => shape("path", { class: "break", d: `M${x} 0V100` })),
    ...points.flatMap((point) => bars(point, axis)),
    paceLine(points, axis),
  );
  return el(
    "div.chart",
    el("div.rates", [`${rough(axis.top)}/${axis.unit}`, rough(axis.top / 2), "0"].map((label) => el("span", label))),
    plot,
    el("div.times", times(points)),
    el("div.key.spread", el("ul.legend", [...SERIES, "pace", "held"].map((name) => el(`li.${name}`, name))), readout(plot, points)),
  );
}
