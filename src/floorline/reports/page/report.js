// The list of cases. What it shows follows from the address: #cases?suite=a&show=broken&case=t-1

const PAGE = 50;
const KINDS = {
  all: () => true,
  broken: (item) => item.change === "broken",
  failing: (item) => item.status === "failed",
  "no score": (item) => ["errored", "unscored", "unscorable"].includes(item.status),
  flaky: (item) => item.change === "flaky" || (item.passes > 0 && item.passes < item.attempts.length),
  fixed: (item) => item.change === "fixed",
  added: (item) => item.change === "added",
  deferred: (item) => item.status === "deferred",
  passing: (item) => item.status === "passed",
};

const data = JSON.parse(byId("data").textContent);
const everything = data.suites.flatMap((suite) => suite.cases.map((item) => prepared(item, suite)));
const [hasGold, hasBefore] = ["gold", "before"].map((key) => everything.some((item) => key in item));
// `filters` are those of the address. The rows on the page are `matches` from `start` on.
const view = { filters: {}, matches: [], start: 0 };

function prepared(item, suite) {
  if (!item.attempts) return { ...item, suite };
  const attempts = item.attempts.map((each) => ({ ...item.attempts[each.sameAs], ...each }));
  const passes = attempts.filter((each) => each.status === "passed").length;
  return { ...attempts[item.shown], ...item, attempts, passes, suite };
}

const shellWord = (text) => (/^[\w./:=-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function verdicts(graders) {
  const line = ({ name, status, score, reason, extra }) =>
    element(
      "li",
      "",
      element("span", `pill ${status}`, status),
      element("b", "", name),
      element(
        "div",
        "",
        element("p", "", reason ?? (score == null ? "" : `score ${Number(score.toFixed(4))}`)),
        ...(extra ?? []).map(([key, text]) => element("p", "muted", `${key}: ${text}`)),
      ),
    );
  return titled("Graders", element("ul", "verdicts", ...graders.map(line)));
}

function answerOf(item, answer) {
  const [before, now] = item.suite.sides ?? ["Baseline output", "before" in item ? "New output" : "Output"];
  const sides = element(
    "div",
    `sides ${answer.status}`,
    "gold" in item ? titled("Gold", box(item.gold)) : null,
    "before" in item ? titled(before, box(item.before, answer.output)) : null,
    titled(item.before === answer.output ? `${now} (the same)` : now, box(answer.output, item.before)),
  );
  const score = "score" in answer ? [`score ${Number(answer.score.toFixed(4))}`] : [];
  const extra = answer.extra ?? [];
  const isShort = ([, text]) => /^\S{1,30}$/.test(text);
  const facts = [...score, ...item.slices, ...extra.filter(isShort).map((pair) => pair.join(": "))];
  if (!item.attempts && item.suite.runs > 1) facts.push(`the same in all ${item.suite.runs} runs`);
  const reason = answer.reason && titled(score.length ? "Grader's reason" : "Why it has no score", box(answer.reason));
  return [
    element("p", "muted", [item.suite.name, ...facts].join(" · ")),
    question(item, answer),
    answer.steps && conversation("Conversation", answer.steps),
    withPassages(sides, answer.passages),
    answer.graders ? verdicts(answer.graders) : reason,
    ...extra.filter((pair) => !isShort(pair)).map(([name, text]) => note(name, text)),
  ].filter(Boolean);
}

function detail(item) {
  const body = element("div", "answer-of");
  const tabs = (item.attempts ?? []).map((attempt, place) =>
    button(attempt.status, () => choose(place, true), attempt.name, element("span", "", attempt.status)),
  );
  function choose(place, isAsked) {
    tabs.forEach((tab, at) => tab.setAttribute("aria-pressed", at === place));
    body.replaceChildren(...answerOf(item, item.attempts?.[place] ?? item));
    if (isAsked) remember({ ...view.filters, ...nameOf(item), attempt: place + 1 }, true);
  }
  const asked = isNamed(item) ? view.filters.attempt - 1 : NaN;
  choose(item.attempts?.[asked] ? asked : item.shown);
  const link = (text, href) => Object.assign(element("a", "", text), { href });
  const labelling = `/${location.search}#${new URLSearchParams({ suite: item.suite.name, case: item.id })}`;
  return element(
    "div",
    "detail",
    element(
      "p",
      "links",
      element("code", "", item.id),
      link("Link to this case", addressOf(nameOf(item))),
      data.served ? link("Label it", labelling) : null,
    ),
    tabs.length ? element("div", "chips attempts", ...tabs) : null,
    body,
    item.suite.rerun && titled("Run it again", box(`${item.suite.rerun} ${shellWord(item.id)}`)),
  );
}

function row(item) {
  const short = (className, text, title) => {
    const cell = element("span", className, (text ?? "").slice(0, 200));
    if (title) cell.dataset.title = title;
    return cell;
  };
  const pill = (tone, word = tone) => element("span", `pill ${tone}`, word);
  const pills = element(
    "span",
    "pills",
    item.attempts && ["passed", "failed"].includes(item.status)
      ? pill(item.status, `passed ${item.passes} of ${item.attempts.length}`)
      : pill(item.status),
    item.change && pill(item.change),
    ...(item.graders ?? []).map(({ name, status }) => pill(status, `${{ passed: "✓", failed: "✗" }[status] ?? "–"} ${name}`)),
  );
  const id = element("span", "id", item.id.slice(0, 200));
  if (data.suites.length > 1) id.append(element("small", "", item.suite.name));
  const [before, now] = item.suite.sides ?? ["Before", "Output"];
  const summary = element(
    "summary",
    "",
    id,
    pills,
    short("input", item.asked?.findLast((step) => step.kind === "prompt")?.text ?? item.input),
    hasGold ? short("answer", item.gold, "Gold") : null,
    hasBefore ? short("answer", item.before, before) : null,
    short("answer", item.output ?? item.reason, now),
  );
  const node = element("details", "case", summary);
  const fill = () => node.children.length === 1 && node.append(detail(item));
  summary.addEventListener("click", () => {
    fill();
    const isClosing = node.open;
    if (!isClosing) remember({ ...withoutCase(), ...nameOf(item) });
    else if (isNamed(item)) remember(withoutCase());
  });
  node.addEventListener("toggle", fill);
  if (isNamed(item)) {
    fill();
    node.open = true;
  }
  return node;
}

const textsIn = (value) => (value && typeof value === "object" ? Object.values(value).flatMap(textsIn) : [value]);

function haystack(item) {
  const said = (each) => [each.output, each.reason, each.passages, each.extra, each.graders, each.steps?.map((s) => [s.title, s.text, s.result])];
  item.haystack ??= textsIn([item.id, item.input, item.gold, item.before, item.slices, (item.attempts ?? [item]).map(said)])
    .join("\n")
    .toLowerCase();
  return item.haystack;
}

function selected() {
  const { suite, slice, finding, q = "" } = view.filters;
  const words = q.toLowerCase().split(/\s+/).filter(Boolean);
  const ids = data.findings[finding] && new Set(data.findings[finding].cases);
  return everything.filter(
    (item) =>
      (!suite || item.suite.name === suite) &&
      (!slice || item.slices.includes(slice)) &&
      (!ids || ids.has(item.id)) &&
      words.every((word) => haystack(item).includes(word)),
  );
}

function count() {
  const [shown, all] = [byId("list").children.length, view.matches.length];
  const leftOut = data.suites.reduce((sum, suite) => sum + suite.leftOut, 0);
  const range = view.start ? `${number(view.start + 1)} to ${number(view.start + shown)}` : number(shown);
  const lost = view.filters.case && !view.matches.some(isNamed) ? `The case ${view.filters.case} is not in this list. ` : "";
  byId("count").textContent =
    lost +
    (all ? `Showing ${range} of ${number(all)}.` : "No case matches.") +
    (leftOut ? ` ${number(leftOut)} more are not in this report.` : "");
  byId("earlier").hidden = !view.start;
  byId("more").hidden = view.start + shown === all;
}

function showMore() {
  const end = view.start + byId("list").children.length;
  const rows = view.matches.slice(end, end + PAGE).map(row);
  byId("list").append(...rows);
  count();
  return rows;
}

function showEarlier() {
  view.start -= PAGE;
  const rows = view.matches.slice(view.start, view.start + PAGE).map(row);
  byId("list").prepend(...rows);
  count();
  return rows;
}

function refresh() {
  const { suite = "", slice = "", q = "", finding, show } = view.filters;
  const [items, kind] = [selected(), Object.hasOwn(KINDS, show) ? show : "all"];
  for (const [id, value] of Object.entries({ suite, slice, search: q })) {
    if (byId(id).value !== value) byId(id).value = value;
  }
  for (const chip of byId("kinds").children) {
    chip.lastChild.textContent = number(items.filter(KINDS[chip.value]).length);
    chip.setAttribute("aria-pressed", chip.value === kind);
  }
  byId("focus").hidden = !data.findings[finding];
  byId("focus").textContent = `${data.findings[finding]?.code} ×`;
  view.matches = items.filter(KINDS[kind]);
  view.start = Math.floor(Math.max(view.matches.findIndex(isNamed), 0) / PAGE) * PAGE;
  byId("list").replaceChildren();
  const rows = showMore();
  if (rows.length === 1 && finding) rows[0].open = true;
}

// Addresses. `case` is the open case, and `in` its suite where there are several.

const nameOf = (item) => ({ in: data.suites.length > 1 ? item.suite.name : "", case: item.id });
const isNamed = (item) => item.id === view.filters.case && [undefined, item.suite.name].includes(view.filters.in);
const withoutCase = () => ({ ...view.filters, case: "", in: "", attempt: "" });
const stated = (filters) => Object.entries(filters).filter(([, value]) => value);
const addressOf = (filters) => `#cases?${new URLSearchParams(stated(filters))}`.replace(/\?$/, "");

function remember(filters, isSameStep) {
  view.filters = Object.fromEntries(stated(filters));
  const address = addressOf(filters);
  history[isSameStep ? "replaceState" : "pushState"](view.filters, "", address);
  byId("to-cases").href = address;
}

function filter(changes, isSameStep) {
  remember({ ...withoutCase(), ...changes }, isSameStep);
  refresh();
}

// A link to another section leaves the list as it is, and Back finds it as it was then.
function follow() {
  const isOfCases = /^#cases(\?|$)/.test(location.hash);
  const asked = isOfCases ? Object.fromEntries(new URLSearchParams(location.hash.slice(7))) : null;
  const isNew = history.state === null;
  view.filters = asked ?? history.state ?? view.filters;
  history.replaceState(view.filters, "");
  byId("to-cases").href = addressOf(view.filters);
  refresh();
  if (!isOfCases) return;
  const opened = view.filters.case && document.querySelector(".case[open] > summary");
  if (opened || isNew) (opened || byId("count")).focus({ preventScroll: true });
  (opened || byId("cases")).scrollIntoView();
}

function offer(select, all, values, least) {
  select.append(new Option(all, ""));
  for (const value of values) select.append(new Option(value, value));
  select.hidden = values.length < least;
  select.addEventListener("change", () => filter({ [select.id]: select.value }));
}

function startCases() {
  offer(byId("suite"), "All suites", data.suites.map((suite) => suite.name), 2);
  offer(byId("slice"), "All slices", [...new Set(everything.flatMap((item) => item.slices))].sort(), 1);
  for (const [kind, test] of Object.entries(KINDS)) {
    if (!everything.some(test)) continue;
    const name = kind === "passing" && everything.some((item) => item.attempts) ? "Always passing" : capital(kind);
    const chip = button("", () => filter({ show: kind === "all" ? "" : kind }), name, element("span"));
    byId("kinds").append(Object.assign(chip, { value: kind }));
  }
  const [before, now] = data.suites[0].sides ?? ["Before", "Output"];
  const answers = [hasGold && "Gold", hasBefore && before, now].filter(Boolean);
  byId("columns").append(...["Case", "Result", "Input", ...answers].map((name) => element("span", "", name)));
  byId("cases").style.setProperty("--answers", answers.length);
  byId("focus").addEventListener("click", () => filter({ finding: "" }));
  byId("search").addEventListener("input", ({ target }) => filter({ q: target.value }, Boolean(view.filters.q)));
  byId("more").addEventListener("click", () => showMore()[0].firstChild.focus({ preventScroll: true }));
  byId("earlier").addEventListener("click", () => showEarlier().at(-1).firstChild.focus());
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select")) return;
    event.preventDefault();
    byId("search").focus();
  });
  addEventListener("popstate", follow);
  follow();
}

if (data.served) byId("to-labels").href = `/${location.search}`;
if (everything.length) startCases();
