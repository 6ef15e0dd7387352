"use strict";
// One case, as the report and the page for labelling both show it.
// Users' text only ever becomes a text node, never markup.

const byId = (id) => document.getElementById(id);
const number = (value) => value.toLocaleString("en");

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
  const isNew = mine.map((word, i) => {
    while (j < theirs.length && word !== theirs[j] && common[i][j + 1] > common[i + 1][j]) j++;
    if (word !== theirs[j]) return true;
    j++;
    return false;
  });
  // New words in a row share one mark, with the spaces between them.
  const parts = [];
  mine.forEach((word, i) => {
    if (!isNew[i] && !(word === " " && isNew[i - 1] && isNew[i + 1])) parts.push(word);
    else if (parts.at(-1) instanceof Element) parts.at(-1).append(word);
    else parts.push(element("mark", "", word));
  });
  return parts;
}

function box(text, other) {
  if (!text) return element("pre", "absent", text === "" ? "empty text" : "none");
  return element("pre", "", ...(other ? marked(text, other) : [text]));
}

function patch(text) {
  const tone = (line) => ({ "+": "passed", "-": "failed" })[line[0]] ?? "muted";
  return element("pre", "patch", ...text.split("\n").map((line) => element("span", tone(line), `${line}\n`)));
}

const titled = (title, body, className = "") => element("div", className, element("h3", "", title), body);

function button(className, onClick, ...children) {
  const node = Object.assign(element("button", className, ...children), { type: "button" });
  node.addEventListener("click", onClick);
  return node;
}

function toolCall({ title, text, result, fault }) {
  const summary = element(
    "summary",
    "",
    element("b", "", title),
    fault && element("span", "pill failed", fault),
    element("span", "muted", (text ?? "").slice(0, 200)),
  );
  const parts = [text != null ? titled("Arguments", box(text)) : null, titled("Result", box(result))];
  return element("li", "call", element("details", "", summary, ...parts));
}

function conversation(title, steps) {
  const turn = (step) =>
    step.kind === "call"
      ? toolCall(step)
      : element("li", step.kind, element("b", "", step.title), element("p", "", step.text));
  return titled(title, element("ol", "steps", ...steps.map(turn)));
}

// What the target was given, unless its conversation starts with just that.
function question(item, answer) {
  const opening = answer.steps?.find((step) => step.kind === "prompt")?.text;
  if (item.input == null || opening === item.input) return null;
  if (item.asked) return opening === item.asked[0].text ? null : conversation("Input", item.asked);
  return titled("Input", box(item.input));
}

// The retrieved passages stand beside the answer.
function withPassages(node, passages) {
  if (!passages) return node;
  const passage = ([text, about]) => element("li", "", about && element("small", "", about), element("p", "", text));
  const list = Object.assign(element("ol", "passages", ...passages.map(passage)), { tabIndex: 0 });
  return element("div", "beside", node, titled(`Retrieved passages (${passages.length})`, list));
}

const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const note = (name, text) => titled(capital(name), name === "diff" ? patch(text) : box(text));

byId("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
});
