// The script that hosts a `node` target. It speaks the line protocol of program.py.
//
// Its arguments are the descriptors of the requests and the replies. With none, as on Windows, they
// are stdin and stdout.

import fs from "node:fs";
import { createRequire } from "node:module";
import net from "node:net";
import path from "node:path";
import { pathToFileURL } from "node:url";

import { read, watch } from "./reads.mjs";

const DEEPEST = 100;
const MOST_ITEMS = 1_000_000;
const NEEDS_TRANSFORM = /\.(?:[cm]?ts|[jt]sx)$/;

const [requestsAt, repliesAt = 1] = process.argv.splice(2).map(Number);
const requests = requestsAt ? new net.Socket({ fd: requestsAt, writable: false }) : process.stdin;
const { existsSync, writeSync } = fs;

// A loop that prints must reach floorline's limit, and not fill the memory here.
for (const stream of [process.stdout, process.stderr]) stream._handle?.setBlocking?.(true);
if (!requestsAt) process.stdout.write = process.stderr.write.bind(process.stderr);

/** The exception, and the last line of the project's own code that it passed through. */
function describe(error, root) {
  let said = error instanceof Error ? `${error.name}: ${error.message}` : `it threw ${shown(error)}`;
  if (said.length > 2000) said = `${said.slice(0, 2000).replace(/\S*$/, "")}...`;
  for (const line of String(error?.stack).split("\n").filter((text) => /^\s+at /.test(text))) {
    for (const start of [`${pathToFileURL(root).href}/`, root + path.sep]) {
      const place = /^(.+?)(?:\?.*)?:(\d+):\d+\)?$/.exec(line.split(start)[1] ?? "");
      if (place && !/node_modules|site-packages/.test(place[1])) {
        return `${said} (${place[1].replaceAll(path.sep, "/")}:${place[2]})`.toWellFormed();
      }
    }
  }
  return said.toWellFormed();
}

function shown(value) {
  try {
    return JSON.stringify(value) ?? String(value);
  } catch {
    return typeof value;
  }
}

/** The JSON value that a result stands for. NaN becomes text, since null means no output. */
function plain(value, depth = 0) {
  if (depth > DEEPEST) throw new Error(`it is nested more than ${DEEPEST} deep, or contains itself`);
  if (value === undefined || value === null) return null;
  if (typeof value === "string") return value.toWellFormed();
  if (typeof value === "boolean") return value;
  if (typeof value === "number") return Number.isFinite(value) ? value : String(value);
  if (typeof value === "bigint") return Number.isSafeInteger(+`${value}`) ? +`${value}` : `${value}`;
  if (typeof value !== "object" || typeof value.then === "function" || value[Symbol.asyncIterator]) {
    throw new Error(`it holds a ${value.constructor?.name ?? typeof value}, which has no JSON form`);
  }
  const inner = (item) => plain(item, depth + 1);
  if (Buffer.isBuffer(value)) return value.toString();
  if (typeof value.toJSON === "function") return inner(value.toJSON());
  if (value[Symbol.iterator] && !(value instanceof Map)) return Array.from(value, inner);
  const entries = value instanceof Map ? [...value] : Object.entries(value);
  const kind = value.constructor?.name ?? "Object";
  const isOpaque = !entries.length && kind !== "Object" && kind !== "Map";
  if (isOpaque || value instanceof Error) throw new Error(`${kind} has no JSON form`);
  const kept = entries.filter(([, item]) => item !== undefined);
  return Object.fromEntries(kept.map(([key, item]) => [inner(`${key}`), inner(item)]));
}

async function gathered(items) {
  const taken = [];
  for await (const item of items) {
    if (taken.push(item) > MOST_ITEMS) throw new Error("it has more than 1,000,000 items");
  }
  return taken;
}

/** A target reports its own usage by returning its record in an envelope. */
function asRecord(result) {
  let value;
  try {
    value = plain(result);
  } catch (error) {
    return { error: `what the target returned cannot be recorded: ${error.message}` };
  }
  if (!value?.floorline_record || Object.keys(value).length > 1) return { output: value };
  const { output, error, cost, tokens, extra } = value.floorline_record;
  return { output, error, cost, tokens, extra };
}

function reply(number, record, limit = Infinity) {
  // On stdout, a line of the target's own may be unfinished.
  const line = Buffer.from(`${requestsAt ? "" : "\n"}${JSON.stringify([number, record])}\n`);
  if (line.length > limit) {
    return reply(number, { error: `the output is over the limit of ${limit >> 20} MiB` });
  }
  for (let sent = 0; sent < line.length; ) sent += writeSync(repliesAt, line, sent);
}

/** The project's own tsx, which also reads its tsconfig.json, or else Node's type stripping. */
async function enableTypeScript(file) {
  let tsx;
  try {
    tsx = createRequire(file).resolve("tsx");
  } catch {
    if (process.features.typescript && !file.endsWith("x")) return;
    throw new Error(`Node ${process.versions.node} cannot run this file, and tsx is not installed`);
  }
  for (let folder = file; folder !== (folder = path.dirname(folder)); ) {
    const config = path.join(folder, "tsconfig.json");
    if (existsSync(config)) process.env.TSX_TSCONFIG_PATH ??= config;
  }
  await import(pathToFileURL(tsx).href);
}

async function load({ file, name }) {
  if (NEEDS_TRANSFORM.test(file)) await enableTypeScript(file);
  watch(process.env.FLOORLINE_READS);
  read(process.env.TSX_TSCONFIG_PATH);
  const module = await import(pathToFileURL(file).href);
  const keys = name.split(".");
  // What CommonJS exports is the module's default.
  const isWrapped = !(keys[0] in module) || module.default?.__esModule;
  let [owner, found] = [undefined, isWrapped ? module.default : module];
  for (const key of keys) [owner, found] = [found, found?.[key]];
  if (typeof found !== "function") {
    const exported = new Set([...Object.keys(module), ...Object.keys(module.default ?? {})]);
    throw new TypeError(`${name} is not a function. The file exports: ${[...exported].join(", ")}`);
  }
  return found.bind(owner);
}

async function answer(target, settings, number, given) {
  const began = performance.now();
  let record;
  try {
    let result = await target(given, ...(settings.args ? [JSON.parse(settings.args)] : []));
    const isStream = result?.[Symbol.asyncIterator] || (result?.next && result[Symbol.iterator]);
    if (isStream) result = await gathered(result);
    record = asRecord(result);
  } catch (error) {
    record = { error: describe(error, settings.root) };
  }
  record.latency = Math.round((performance.now() - began) * 1e3) / 1e6;
  reply(number, record, settings.limit);
}

/** Not `readline`, which also ends a line at U+2028, a character that JSON may hold. */
async function* lines(stream) {
  let rest = "";
  for await (const chunk of stream.setEncoding("utf8")) {
    const [first, ...more] = chunk.split("\n");
    rest += first;
    for (const next of more) {
      yield rest;
      rest = next;
    }
  }
}

async function serve() {
  let settings, target;
  for await (const line of lines(requests)) {
    if (settings) {
      for (const [number, given] of JSON.parse(line)) {
        const answered = answer(target, settings, number, given);
        if (settings.threads === 1) await answered;
      }
      continue;
    }
    settings = JSON.parse(line);
    try {
      target = await load(settings);
    } catch (error) {
      return reply(0, { error: describe(error, settings.root) });
    }
    reply(0, {});
  }
}

await serve();
process.exit(0); // whatever timers and connections the target has left open
