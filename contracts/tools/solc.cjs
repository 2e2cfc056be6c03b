#!/usr/bin/env node
// Presents npm's build of the compiler as a `solc` binary, for py-solc-x and slither.
// npm's own `solcjs` will not do: it prints a notice ahead of its JSON.
"use strict";

const { readFileSync } = require("node:fs");
const { join } = require("node:path");
const { text } = require("node:stream/consumers");
const solc = require("solc");

const readImport = (name) => ({
  contents: readFileSync(join(__dirname, "..", "node_modules", name), "utf8"),
});

if (process.argv.includes("--version")) {
  console.log(`Version: ${solc.version()}`);
} else {
  text(process.stdin).then((request) => {
    process.stdout.write(solc.compile(request, { import: readImport }));
  });
}
