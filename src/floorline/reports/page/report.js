"use strict";
// The list of cases. Users' text only ever becomes a text node, never markup.

const PAGE = 50;
const KINDS = {
  All: () => true,
  Broken: (item) => item.change === "broken",
  Failing: (item) => item.status === "failed",
  "No score": (item) => ["errored", "unscored", "unscorable"].includes(item.status),
  Flaky: (item) => item.change === "flaky",
  Fixed: (item) => item.change === "fixed",
  Added: (item) => item.change === "added",
  Deferred: (item) => item.status === "deferred",
  Passing: (item) => item.status === "passed",
};

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");
const data = JSON.parse(byId("data").textContent);
const everything = data.suites.flatMap((suite) => suite.cases.map((item) => ({ ...item, suite })));
const view = { kind: "All", ids: null, matches: [] };

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child != null));
  return node;
}

// The words of `text`, with those marked that are not in its longest common run with `other`.
function marked(text, other) {
  const [mine, theirs] = [text, other].map((whole) => whole.split(/([^\p{L}\p{N}])/u).filter(Boolean));
  if (text.length < 40 || mine.length * theirs.length > 4e6) return [text];
  const common = Array.from({ length: mine.length + 1 }, () => new Uint16Array(theirs.length + 1));
  for (let i = mine.length - 1; i >= 0; i--) {
    for (let j = theirs.length - 1; j >= 0; j--) {
      common[i][j] =
        mine[i] === theirs[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  let j = 0;
  return mine.map((word, i) => {
    while (j < theirs.length && word !== theirs[j] && common[i][j + 1] > common[i + 1][j]) j++;
    if (word !== theirs[j]) return element("mark", "", word);
    j++;
    return word;
  });
}

function box(text, other) {
  if (!text) return element("pre", "absent", text === "" ? "empty text" : "none");
  return element("pre", "", ...(other ? marked(text, other) : [text]));
}

function patch(text) {
  const tone = (line) => ({ "+": "passed", "-": "failed" })[line[0]] ?? "muted";
  return element("pre", "patch", ...text.split("\n").map((line) => element("span", tone(line), `${line}\n`)));
}

const titled = (title, body) => element("div", "", element("h3", "", title), body);

function transcript(steps) {
  const step = ([title, ...texts]) =>
    element("li", "", element("b", "", title), ...texts.filter(Boolean).map((text) => box(text)));
  return titled("Transcript", element("ol", "steps", ...steps.map(step)));
}

const note = (name, text) =>
  titled(name.charAt(0).toUpperCase() + name.slice(1), name === "diff" ? patch(text) : box(text));

const shellWord = (text) => (/^[\w./:=-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

function detail(item) {
  const sides = element(
    "div",
    `sides ${item.status}`,
    titled("Gold", box(item.gold)),
    "before" in item ? titled("Baseline output", box(item.before, item.output)) : null,
    titled("New output", box(item.output, item.before)),
  );
  const score = "score" in item ? [`score ${Number(item.score.toFixed(4))}`] : [];
  const extra = item.extra ?? [];
  const isShort = ([, text]) => /^\S{1,30}$/.test(text);
  const facts = [...score, ...item.slices, ...extra.filter(isShort).map((pair) => pair.join(": "))];
  return element(
    "div",
    "detail",
    element("p", "muted", [item.suite.name, item.id, ...facts].join(" · ")),
    "input" in item ? titled("Input", box(item.input)) : null,
    sides,
    item.reason && titled(score.length ? "Grader's reason" : "Why it has no score", box(item.reason)),
    item.steps && transcript(item.steps),
    ...extra.filter((pair) => !isShort(pair)).map(([name, text]) => note(name, text)),
    item.suite.rerun && titled("Run it again", box(`${item.suite.rerun} ${shellWord(item.id)}`)),
  );
}

function row(item) {
  const short = (className, text) => element("span", className, (text ?? "").slice(0, 200));
  const pills = [item.status, item.change].filter(Boolean).map((word) => element("span", `pill ${word}`, word));
  const id = short("id", item.id);
  if (data.suites.length > 1) id.append(element("small", "", item.suite.name));
  const summary = element(
    "summary",
    "",
    id,
    element("span", "pills", ...pills),
    short("input", item.input),
    short("answer", item.gold),
    short("answer", item.output ?? item.reason),
  );
  const node = element("details", "case", summary);
  const fill = () => node.children.length === 1 && node.append(detail(item));
  summary.addEventListener("click", fill);
  node.addEventListener("toggle", fill);
  return node;
}

function haystack(item) {
  const texts = [item.id, item.input, item.gold, item.before, item.output, item.reason, item.slices];
  return (item.haystack ??= [texts, item.steps, item.extra].flat(2).join("\n").toLowerCase());
}

function selected() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [suite, slice] = [byId("suite").value, byId("slice").value];
  return everything.filter(
    (item) =>
      (!suite || item.suite.name === suite) &&
      (!slice || item.slices.includes(slice)) &&
      (!view.ids || view.ids.has(item.id)) &&
      words.every((word) => haystack(item).includes(word)),
  );
}

function showMore() {
  const list = byId("list");
  const rows = view.matches.slice(list.children.length, list.children.length + PAGE).map(row);
  list.append(...rows);
  const leftOut = data.suites.reduce((sum, suite) => sum + suite.leftOut, 0);
  const count = view.matches.length
    ? `Showing ${number(list.children.length)} of ${number(view.matches.length)}.`
    : "No case matches.";
  byId("count").textContent = count + (leftOut ? ` ${number(leftOut)} more are not in this report.` : "");
  byId("more").hidden = list.children.length === view.matches.length;
  return rows;
}

function refresh() {
  const items = selected();
  for (const button of byId("kinds").children) {
    button.lastChild.textContent = number(items.filter(KINDS[button.value]).length);
    button.setAttribute("aria-pressed", button.value === view.kind);
  }
  byId("focus").hidden = !view.ids;
  view.matches = items.filter(KINDS[view.kind]);
  byId("list").replaceChildren();
  const rows = showMore();
  if (rows.length === 1 && view.ids) rows[0].open = true;
}

// A button elsewhere on the page asks for a finding's cases, a slice or one case.
function jump({ suite, slice = "", finding, case: id, label }) {
  byId("suite").value = suite;
  byId("slice").value = slice;
  byId("search").value = "";
  byId("focus").textContent = `${label} ×`;
  view.kind = "All";
  view.ids = label === undefined ? null : new Set(finding ? data.findings[finding] : [id]);
  refresh();
  byId("count").focus({ preventScroll: true });
  byId("cases").scrollIntoView();
}

function offer(select, all, values, least) {
  select.append(new Option(all, ""));
  for (const value of values) select.append(new Option(value, value));
  select.hidden = values.length < least;
  select.addEventListener("change", refresh);
}

function onClick(node, change) {
  node.addEventListener("click", () => {
    change();
    refresh();
  });
}

function startCases() {
  offer(byId("suite"), "All suites", data.suites.map((suite) => suite.name), 2);
  offer(byId("slice"), "All slices", [...new Set(everything.flatMap((item) => item.slices))].sort(), 1);
  for (const [kind, test] of Object.entries(KINDS)) {
    if (!everything.some(test)) continue;
    const button = Object.assign(element("button", "", kind, element("span")), { type: "button", value: kind });
    onClick(button, () => (view.kind = kind));
    byId("kinds").append(button);
  }
  onClick(byId("focus"), () => (view.ids = null));
  byId("search").addEventListener("input", refresh);
  byId("more").addEventListener("click", () => showMore()[0].firstChild.focus({ preventScroll: true }));
  document.addEventListener("click", ({ target }) => {
    if (target.matches("button[data-suite]")) jump(target.dataset);
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select")) return;
    event.preventDefault();
    byId("search").focus();
  });
  refresh();
}

byId("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
});
if (everything.length) startCases();
