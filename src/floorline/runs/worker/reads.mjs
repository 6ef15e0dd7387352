// Logs the files that a `node` target loads and opens, in the form of floorline_reads.py.
//
// Before Node 22.15 a module hook runs on a thread of its own, which loads this file again.

import fs from "node:fs";
import module from "node:module";
import path from "node:path";
import { fileURLToPath } from "node:url";

const { openSync, writeSync } = fs;
const logged = new Set();
let log;

function note(kind, file) {
  if (log === undefined) return;
  const name = String(file).startsWith("file:") ? fileURLToPath(file) : file;
  if (typeof name !== "string" && !Buffer.isBuffer(name)) return; // a descriptor
  const whole = path.resolve(String(name));
  const entry = `${kind}\0${whole}\0\0\n`;
  if (logged.has(entry) || /[\n\0]|[\\/]node_modules[\\/]/.test(whole)) return;
  logged.add(entry);
  writeSync(log, entry);
}

function opened(file, flags = "r") {
  const { O_RDWR, O_WRONLY, O_TRUNC, O_APPEND } = fs.constants;
  const isText = typeof flags === "string";
  const writes = isText ? /[wa]/.test(flags) : flags & (O_WRONLY | O_TRUNC | O_APPEND);
  const either = isText ? flags.includes("+") : flags & O_RDWR;
  note(writes ? "written" : either ? "either" : "read", file);
}

export const read = (file) => note("read", file);
const written = (file) => note("written", file);
const listed = (folder) => note("listed", folder);
const WATCHED = {
  open: opened,
  readFile: read,
  createReadStream: read,
  openAsBlob: read,
  writeFile: written,
  appendFile: written,
  createWriteStream: written,
  rename: (_, to) => written(to),
  copyFile: (from, to) => [read(from), written(to)],
  readdir: listed,
  opendir: listed,
};

function wrap(owner, name, hear) {
  if (!owner[name]) return;
  owner[name] = new Proxy(owner[name], {
    apply(original, self, given) {
      try {
        hear(...given);
      } catch {} // no path, which the call itself will refuse
      return Reflect.apply(original, self, given);
    },
  });
}

function resolved(result) {
  if (result.url.startsWith("file:")) note("read", result.url);
  return result;
}

export function initialize(file) {
  log = openSync(file, "a");
}

export async function resolve(specifier, context, next) {
  return resolved(await next(specifier, context));
}

export function watch(file) {
  if (!file) return;
  initialize(file);
  if (module.registerHooks) {
    module.registerHooks({ resolve: (name, context, next) => resolved(next(name, context)) });
  } else {
    module.register(import.meta.url, { data: file });
  }
  for (const [name, hear] of Object.entries(WATCHED)) {
    wrap(fs, name, hear);
    wrap(fs, `${name}Sync`, hear);
    wrap(fs.promises, name, hear);
  }
  module.syncBuiltinESMExports();
}
