// The same job as rag.py, in TypeScript: it ranks pages by their rare words, and quotes the best.

import { readdirSync, readFileSync } from "node:fs";

type Passage = { id: string; text: string };

const pages: Passage[] = readdirSync("handbook")
  .sort()
  .map((name) => ({ id: `handbook/${name}`, text: readFileSync(`handbook/${name}`, "utf8").trim() }));

function words(text: string): Set<string> {
  return new Set((text.toLowerCase().match(/\w+/g) ?? []).map((word) => word.replace(/s$/, "")));
}

const index = pages.map((page) => words(page.text));

function match(question: string, text: string): number {
  const own = words(text);
  const rarity = (word: string) => 1 / (1 + index.filter((page) => page.has(word)).length);
  return [...words(question)].reduce((sum, word) => sum + (own.has(word) ? rarity(word) : 0), 0);
}

export function answer(question: string): { answer: string; contexts: Passage[] } {
  const better = (a: string, b: string) => match(question, b) - match(question, a);
  const contexts = [...pages].sort((a, b) => better(a.text, b.text)).slice(0, 3);
  const sentences = contexts[0].text.split("\n").at(-1)!.split(/(?<=\.) /);
  return { answer: `${sentences.sort(better)[0]} [${contexts[0].id}]`, contexts };
}
