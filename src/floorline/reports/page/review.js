// Labelling, one output at a time. The address names it: #suite=a&queue=random&key=o-12ab

// `item` is on the page, and `last` was saved just before. `unmet` are the criteria marked so far.
const desk = { keys: [], done: new Set(), item: null, last: null, unmet: new Set(), isOverruling: false };
const undoable = [];
const isGold = (item) => "draft" in item;
const noteField = byId("note");

async function ask(path, values, isChange) {
  const asked = { suite: desk.suite ?? "", ...values };
  const address = `${path}${location.search}`;
  const sent = isChange
    ? fetch(address, { method: "POST", body: JSON.stringify(asked) })
    : fetch(`${address}&${new URLSearchParams(asked)}`);
  const lost = isChange ? "That was not saved. " : "";
  const reply = await sent.catch(() => {
    throw new Error(`${lost}floorline review has stopped. Start it again and open the new address: earlier labels are safe.`);
  });
  if (!reply.ok) throw new Error(lost + capital(await reply.text()));
  return reply.json();
}

// One thing at a time. A key that is pressed before the next output shows is for one not yet seen.
async function act(work) {
  if (document.body.ariaBusy === "true") return;
  document.body.ariaBusy = "true";
  try {
    await work();
    byId("problem").hidden = true;
  } catch (error) {
    Object.assign(byId("problem"), { hidden: false, textContent: error.message });
  }
  document.body.ariaBusy = "false";
}

// Moving about

async function openQueue({ key, ...wanted }, isSameStep) {
  const found = await ask("/queue", wanted);
  if (found.suite !== desk.suite) [desk.last, undoable.length] = [null, 0];
  Object.assign(desk, { suite: found.suite, queue: found.queue, keys: found.keys, done: new Set(found.done) });
  byId("suite").replaceChildren(...found.suites.map((name) => new Option(name, name)));
  Object.assign(byId("suite"), { hidden: found.suites.length < 2, value: found.suite });
  const offered = found.queues.filter(([name, , size]) => size || ["random", "disagreed", found.queue].includes(name));
  byId("queue").replaceChildren(...offered.map(([name, title]) => new Option(title, name)));
  byId("queue").value = found.queue;
  const start = desk.queue === "disagreed" ? desk.keys[0] : nextOpen(-1);
  await go([key, found.key].find((each) => desk.keys.includes(each)) ?? start, isSameStep);
}

function nextOpen(after) {
  if (desk.queue === "disagreed") return desk.keys[after + 1];
  const isOpen = (key) => !desk.done.has(key);
  return desk.keys.find((key, at) => at > after && isOpen(key)) ?? desk.keys.find(isOpen);
}

const place = () => (desk.item ? desk.keys.indexOf(desk.item.key) : desk.keys.length);

async function go(key, isSameStep) {
  if (key) show(await ask("/item", { key }), isSameStep);
  else showEnd((await ask("/figures")).lines, isSameStep);
}

// Another tab may have labelled what this one takes to be open.
async function advance() {
  for (let key = nextOpen(place()); key; key = nextOpen(desk.keys.indexOf(key))) {
    const item = await ask("/item", { key });
    if (!item.label || desk.queue === "disagreed") return show(item);
    desk.done.add(key);
  }
  return go(null);
}

async function step(by) {
  const to = place() + by;
  if (to >= 0 && to <= desk.keys.length) await go(desk.keys[to]);
}

// Showing

function settle(item, isSameStep) {
  Object.assign(desk, { item, isOverruling: false });
  if (item) desk.done[item.label ? "add" : "delete"](item.key);
  const address = new URLSearchParams({ suite: desk.suite, queue: desk.queue, ...(item && { key: item.key }) });
  history[isSameStep ? "replaceState" : "pushState"](null, "", `#${address}`);
  const done = desk.keys.filter((key) => desk.done.has(key)).length;
  Object.assign(byId("progress"), { max: desk.keys.length || 1, value: done });
  byId("count").textContent = `${number(done)} of ${number(desk.keys.length)} labelled`;
  byId("form").hidden = !item;
  byId("item").focus({ preventScroll: true });
  scrollTo(0, 0);
  showSaid();
}

function showEnd(lines, isSameStep) {
  const left = desk.keys.filter((key) => !desk.done.has(key)).length;
  const title = left ? `${number(left)} skipped` : desk.keys.length ? "This queue is done" : "This queue is empty";
  const next = "Labels are in the labels folder of your evals: commit them. Press Q for the next queue, or ← to go back.";
  byId("item").replaceChildren(
    element("h2", "", title),
    ...lines.map((line) => element("p", "", capital(line))),
    element("p", "muted", next),
  );
  settle(null, isSameStep);
}

function show(item, isSameStep) {
  const { case: shown, label } = item;
  const heading = element("p", "links", element("code", "", shown.id));
  const at = desk.keys.indexOf(item.key);
  heading.append(element("span", "muted", item.source ?? (at < 0 ? "" : `number ${number(at + 1)}`)));
  const isSaid = shown.steps?.at(-1).text === shown.output && !shown.before && !shown.passages;
  const output = titled(item.source ? "Logged output" : "Output", box(shown.output, shown.before), "output");
  const parts = [
    heading,
    question(shown, shown),
    shown.steps && conversation("Conversation", shown.steps),
    isSaid && shown.steps ? null : withPassages(output, shown.passages),
    "before" in shown && titled("Before this branch", box(shown.before, shown.output)),
    "gold" in shown && !isGold(item) && titled("Gold", box(shown.gold)),
    ...(shown.extra ?? []).map(([name, text]) => note(name, text)),
  ];
  byId("item").replaceChildren(...parts.filter(Boolean));
  for (const text of byId("item").querySelectorAll("pre:not(.patch)")) {
    text.classList.toggle("prose", !/^[[{]|^( {2}|\t)/m.test(text.textContent));
  }
  desk.unmet = new Set(Object.keys(label?.criteria ?? {}).filter((name) => !label.criteria[name]));
  byId("ask").textContent = isGold(item) ? "What is the right answer?" : "Is this output good?";
  Object.assign(noteField, {
    value: isGold(item) ? item.draft : (label?.note ?? ""),
    className: isGold(item) ? "gold" : "",
    placeholder: isGold(item) ? "Type the gold" : "Note (N)",
    maxLength: isGold(item) ? 500_000 : 2000,
    ariaLabel: isGold(item) ? "Gold" : "Note",
  });
  for (const id of ["good", "bad", "accept", "edit"]) byId(id).hidden = isGold(item) === ["good", "bad"].includes(id);
  byId("good").ariaPressed = label?.good === true;
  byId("bad").ariaPressed = label?.good === false;
  byId("accept").ariaPressed = Boolean(label);
  settle(item, isSameStep);
  showCriteria();
}

function showCriteria() {
  const criteria = desk.item.criteria ?? [];
  if (criteria.length === 1) return byId("criteria").replaceChildren(element("p", "text muted", criteria[0][1]));
  const line = ([name, text], at) => {
    const isUnmet = desk.unmet.has(name);
    const mark = element("span", `pill ${isUnmet ? "failed" : ""}`, isUnmet ? "not met" : "met");
    const key = at < 9 ? element("kbd", "", String(at + 1)) : null;
    return button(isUnmet ? "failed" : "", () => toggle(at), key, element("span", "text", text), mark);
  };
  return byId("criteria").replaceChildren(...criteria.map(line));
}

// The grader's verdict: on the output on the page if that has a label, or else on the last one.
const spokenOf = () => (desk.item?.label ? desk.item : desk.last);
const disagrees = (item) => item?.verdict?.passed === !item?.label?.good;

function showSaid() {
  const [item, panel] = [spokenOf(), byId("said")];
  panel.hidden = !item;
  if (!item) return;
  const { label, verdict } = item;
  const pill = (isGood, word) => element("span", `pill ${isGood ? "passed" : "failed"}`, word);
  const action = (text, key, work) => button("", () => act(work), `${text} `, element("kbd", "", key));
  const graders = verdict?.passed == null ? ["has no verdict"] : [pill(verdict.passed, verdict.passed ? "pass" : "fail")];
  const lines = [
    element("h3", "", item === desk.item ? `Labelled${label.author ? ` by ${label.author}` : ""}` : `Last saved: ${item.case.id}`),
    isGold(item)
      ? element("p", "", "The gold is saved.")
      : element("p", "", "Label ", pill(label.good, label.good ? "good" : "bad"), label.overrules ? " overrules the grader's " : " · grader ", ...graders),
    verdict?.reason && element("p", "reason", verdict.reason),
    element("div", "moves", action("Undo", "U", undo), disagrees(item) && !label.overrules ? action("Overrule", "O", overrule) : null),
  ];
  panel.replaceChildren(...lines.filter(Boolean));
  panel.classList.toggle("warning", disagrees(item));
}

// Labelling

function toggle(at) {
  const criteria = desk.item?.criteria ?? [];
  if (criteria.length < 2 || !criteria[at]) return;
  if (!desk.unmet.delete(criteria[at][0])) desk.unmet.add(criteria[at][0]);
  showCriteria();
}

async function save(path, values) {
  desk.last = await ask(path, { key: desk.item.key, ...values }, true);
  undoable.push({ key: desk.last.key, id: desk.last.saved });
  desk.done.add(desk.last.key);
  await advance();
}

// "Bad" with no criterion marked does not say which one failed.
async function label(good) {
  const { item, unmet } = desk;
  if (!item || isGold(item)) return;
  const isSingle = item.criteria.length === 1;
  const said = isSingle || good || unmet.size ? item.criteria : [];
  const criteria = Object.fromEntries(said.map(([name]) => [name, isSingle ? good : !unmet.has(name)]));
  const overrules = item.label?.good === good && (desk.isOverruling || Boolean(item.label.overrules));
  await save("/label", { good, criteria, note: noteField.value, overrules });
}

const accept = () => (desk.item && isGold(desk.item) ? save("/gold", { gold: noteField.value }) : label(true));

async function undo() {
  const shown = desk.item?.label && { key: desk.item.key, id: desk.item.label.id };
  const target = shown || undoable.at(-1);
  if (!target) return;
  const item = await ask("/undo", target, true);
  const at = undoable.findIndex(({ id }) => id === target.id);
  if (at >= 0) undoable.splice(at, 1);
  desk.last = null;
  show(item);
}

async function overrule() {
  const item = spokenOf();
  if (!disagrees(item)) return;
  show(item);
  desk.isOverruling = true;
  byId("ask").textContent = "Why is the grader wrong?";
  noteField.placeholder = "Say why, then press Enter to overrule";
  noteField.focus();
}

function nextQueue() {
  const { options, selectedIndex } = byId("queue");
  return openQueue({ queue: options[(selectedIndex + 1) % options.length].value });
}

const write = () => noteField.focus();
const KEYS = {
  g: accept,
  b: () => label(false),
  u: undo,
  o: overrule,
  n: write,
  e: write,
  q: nextQueue,
  t: () => document.querySelectorAll(".call > details").forEach((call) => (call.open = !call.open)),
  arrowleft: () => step(-1),
  arrowright: () => step(1),
  k: () => step(-1),
  j: () => step(1),
};

// In the note, Enter saves what can be saved, Shift-Enter starts a line, and Escape leaves.
function onNoteKey(event) {
  const isEnter = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  if (!isEnter && event.key !== "Escape") return;
  event.preventDefault();
  if (isEnter && isGold(desk.item)) act(accept);
  else if (isEnter && desk.item.label) act(() => label(desk.item.label.good));
  else byId("item").focus({ preventScroll: true });
}

document.addEventListener("keydown", (event) => {
  if (event.target === noteField) return onNoteKey(event);
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select")) return;
  const key = event.key.toLowerCase();
  const work = /^[1-9]$/.test(key) ? () => toggle(key - 1) : KEYS[key];
  if (!work) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("arrow")) act(work);
});
for (const [id, key] of Object.entries({ good: "g", bad: "b", accept: "g", edit: "e", back: "k", next: "j" })) {
  byId(id).addEventListener("click", () => act(KEYS[key]));
}
byId("suite").addEventListener("change", ({ target }) => act(() => openQueue({ suite: target.value })));
byId("queue").addEventListener("change", ({ target }) => act(() => openQueue({ queue: target.value })));
byId("to-report").href = `/report${location.search}`;

const follow = () => act(() => openQueue(Object.fromEntries(new URLSearchParams(location.hash.slice(1))), true));
addEventListener("popstate", follow);
follow();
