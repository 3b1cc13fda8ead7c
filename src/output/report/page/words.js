// Helpers that make elements and format numbers. Every string reaches the page as a text node, so none can become markup.

const byId = (id) => document.getElementById(id);

/** `name` is a tag and its classes, as in "p.note". Children that are absent or false are left out. */
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat().filter(Boolean));
  return element;
}

function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** A URL that was cut short would lead to the wrong place, so it stays plain text. */
function link(url) {
  const isWhole = !url.endsWith("…");
  return isWhole && /^https?:\/\//i.test(url) ? set(el("a", url), { href: url, rel: "noreferrer" }) : url;
}

/** Shows as code the commands that advice marks with backticks. */
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? el("code", part) : part));
const next = (action) => action && el("p.next", el("b", "Next: "), prose(action));
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const terms = (pairs) => pairs.filter(([, value]) => value).map(([term, value]) => [el("dt", term), el("dd", value)]);

const number = (value) => value.toLocaleString("en");
const rough = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
const share = (part, whole) => (part ? `${number(part)} (${rough((100 * part) / whole)}%)` : "0");
const date = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;

const UNITS = [[1e3, "s"], [60e3, "min"], [3600e3, "h"], [86400e3, "d"]];

function duration(millis) {
  const [size, unit] = UNITS.findLast(([size]) => millis >= size) ?? [1, "ms"];
  return `${rough(millis / size)} ${unit}`;
}

function rate(perSecond) {
  const [size, unit] = UNITS.find(([size]) => perSecond * size >= 1e3) ?? UNITS.at(-1);
  return `${rough((perSecond * size) / 1e3)}/${unit}`;
}

const TONES = {
  good: ["complete", "success", "supported", "healthy"],
  warn: ["partial", "deferred", "recovering", "too stale"],
  idle: ["pending", "cancelled"],
};
const tone = (word) => Object.keys(TONES).find((name) => TONES[name].includes(word)) ?? "bad";
const badge = (word) => el(`span.badge.${tone(word)}`, word);
const causeName = ({ state, reason }) => (reason ? `${state} (${reason})` : state);
