// The table of items. It is searched in memory and drawn a few rows at a time. A click opens a row.

const FIRST_ROWS = 25;
const MORE_ROWS = 100;

function attemptEntry(attempt) {
  const isRender = attempt.kind === "render";
  const response = attempt.http_status ? `HTTP ${attempt.http_status}` : isRender ? "browser" : "no response";
  const notes = [
    attempt.url && `The request went to ${attempt.url}`,
    attempt.target_status && `The page answered the gateway with HTTP ${attempt.target_status}.`,
    attempt.excerpt && `${isRender ? "The browser failed" : "The response said"}: ${attempt.excerpt}`,
    attempt.request_id && `The server's id for the request: ${attempt.request_id}`,
    attempt.retry_after_ms && `The server asked for a wait of ${duration(attempt.retry_after_ms)}.`,
    attempt.delay_ms && `The next attempt was delayed by ${duration(attempt.delay_ms)}.`,
  ];
  const colour = attempt.reason === "throttled" ? "warn" : attempt.reason ? "bad" : "good";
  const place = `run ${attempt.run}, attempt ${attempt.attempt}`;
  return el(
    "li",
    el(
      "div.spread",
      el("span", el(`span.badge.${colour}`, response), ` ${dotted(`in ${duration(attempt.duration_ms)}`, attempt.meaning)}`),
      el("span.quiet", dotted(attempt.kind !== "fetch" && attempt.kind, place, date(attempt.observed_at))),
    ),
    notes.map((note) => note && el("p.quiet", note)),
  );
}

function details(item) {
  const facts = terms([
    ["URL", link(item.url)],
    ["Id", dotted(item.id, item.source, !item.required && "optional")],
    ["Claims", item.claims.join(", ")],
    ["Detail", item.detail],
    ["Document", item.document && `${item.document.size}, checked ${date(item.document.checked_at)}`],
    ["Next", item.next_action && prose(item.next_action)],
  ]);
  const earlier = item.requests - item.history.length;
  const cell = el(
    "td",
    el("dl.facts", facts.flat()),
    earlier > 0 && el("p.note", prose(`This leaves out ${count(earlier, "earlier request")}. To see them, run ${report.commands.explain}.`)),
    item.requests ? el("ol.card.history", item.history.map(attemptEntry)) : el("p.note", "No request was sent."),
  );
  return el("tr.opened", set(cell, { colspan: 3 }));
}

function itemRow(item) {
  const title = item.document?.title;
  const button = el("button", el("span", item.url || item.id), title && el("span.quiet", title));
  const outcome = [el("div", badge(item.is_too_stale ? "too stale" : item.state)), item.reason && el("div.quiet", item.reason)];
  const row = el("tr.item", el("td", set(button, { "aria-expanded": false })), el("td", outcome), el("td.number", number(item.requests)));
  row.onclick = () => {
    const wasOpen = button.ariaExpanded === "true";
    set(button, { "aria-expanded": !wasOpen });
    if (wasOpen) row.nextSibling.remove();
    else row.after(details(item));
  };
  return row;
}

function searchableText(item) {
  const responses = item.history.flatMap((attempt) => [attempt.http_status, attempt.reason, attempt.request_id]);
  const words = [item.url, item.id, item.document?.title, item.state, item.reason, item.detail, ...item.claims, ...responses];
  return words.join("\n").toLowerCase();
}

function showItems({ items, causes, totals, commands }) {
  const [search, filter, rows, more] = ["search", "filter", "rows", "more"].map(byId);
  const filters = new Map([
    ["All items", () => true],
    ["Unresolved", (item) => item.state !== "success" || item.is_too_stale],
    ["Retried", (item) => item.is_retried],
    ...causes.map((cause) => [causeName(cause), (item) => causeName(item) === causeName(cause)]),
  ]);
  filter.append(...[...filters.keys()].map((name) => el("option", name)));

  const texts = items.map(searchableText);
  const isPartial = items.length < totals.items;
  let matches = [];
  let drawn = 0;
  const draw = (limit) => {
    const added = matches.slice(drawn, drawn + limit).map(itemRow);
    rows.append(...added);
    drawn += added.length;
    more.hidden = drawn === matches.length;
    const found = drawn ? `${number(drawn)} of ${count(matches.length, "item")}` : "No item matches";
    byId("found").textContent = isPartial ? `${found}, among those in this report` : found;
    return added;
  };
  search.oninput = filter.onchange = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    const isWanted = filters.get(filter.value);
    matches = items.filter((item, index) => isWanted(item) && words.every((word) => texts[index].includes(word)));
    drawn = 0;
    rows.replaceChildren();
    draw(FIRST_ROWS);
  };
  more.onclick = () => draw(MORE_ROWS)[0].querySelector("button").focus();
  search.oninput();

  if (isPartial) {
    const note = `This report holds ${number(items.length)} of the job's ${count(totals.items, "item")}.
      It has examples of each cause, then retried and other items from among the first ${number(totals.looked_through)}.
      To list all unresolved items, run ${commands.unresolved}. To list every item, run ${commands.export}.`;
    search.parentNode.before(el("p.note", prose(note)));
  }
}

function showCause(cause) {
  byId("search").value = "";
  byId("filter").value = causeName(cause);
  byId("filter").onchange();
  byId("filter").focus();
  byId("items").scrollIntoView();
}
