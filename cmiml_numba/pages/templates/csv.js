// decisions.csv, written and read by the rules of tables/decisions.py and data/frames/words.py.

// The class is Python's \s, which differs from JavaScript's in a few characters.
const FORMULA = /^['\t-\r\x1c-\x20\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]*[=+\-@]/;
const guarded = (text) => (FORMULA.test(text) ? `'${text}` : text);
const unguarded = (cell) => (FORMULA.test(cell) ? cell.replace(/^'/, "") : cell);
const quoted = (text) => (/^\s|\s$|[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
const COLUMNS = {
  bag_id: /^(id|document|(bag|photo|image|file)[ _-]?(id|name|path)?s?)$/,
  label: /^(label|tag|keyword)$/,
  present: /^present$/,
};

// The fingerprints, by id, let a decision find its item again after a renaming.
function decisionsAsCsv(decisions, fingerprints) {
  const word = (state) => (state === null ? "" : state ? "yes" : "no");
  const rows = decisions.map(({ id, label, given, present, fingerprint }) =>
    [quoted(guarded(id)), quoted(guarded(label)), word(given), word(present), quoted(guarded(fingerprint ?? fingerprints.get(id) ?? ""))].join(","));
  // The byte order mark tells a spreadsheet that this is UTF-8.
  return "\ufeff" + ["bag_id,label,given,present,fingerprint", ...rows, ""].join("\r\n");
}

// Each row that is not blank, with the number of its first line.
function csvRows(text, delimiter) {
  const cell = new RegExp(` *(?:"([^"]*(?:""[^"]*)*)"|(?![ "])([^${delimiter}\\r\\n]*))(${delimiter}|\\r\\n?|\\n|$)`, "y");
  const rows = [];
  for (let line = 1, row = { line, cells: [] }; ;) {
    const match = cell.exec(text);
    if (!match) throw new Error(`line ${row.line}: a quote is misplaced or never closed`);
    row.cells.push(match[2] ?? match[1].replaceAll('""', '"'));
    line += match[0].split(/\r\n?|\n/).length - 1;
    if (match[3] === delimiter) continue;
    if (row.cells.join("").trim()) rows.push(row);
    if (match[3] === "") return rows;
    row = { line, cells: [] };
  }
}

// True, false, null for an empty cell, or undefined for any other word.
function stateIn(cell) {
  const word = cell.trim().toLowerCase();
  if (/^(yes|y|x|true|\+?1([.,]0*)?)$/.test(word)) return true;
  if (/^(no|n|false|(0|-1)([.,]0*)?)$/.test(word)) return false;
  return word ? undefined : null;
}

function decisionsInCsv(text) {
  const delimiter = /[,;\t]/.exec(/^.*present.*$/im.exec(text)?.[0] ?? "")?.[0] ?? ",";
  const rows = csvRows(text, delimiter), names = (row) => row.cells.map((cell) => cell.trim().toLowerCase());
  const top = rows.findIndex((row) => names(row).includes("present"));
  const header = top < 0 ? [] : names(rows[top]);
  const columns = Object.entries(COLUMNS).map(([name, usual]) =>
    (header.includes(name) ? header.indexOf(name) : header.findIndex((title) => usual.test(title))));
  if (columns.includes(-1)) throw new Error("it needs the columns bag_id, label and present");
  return rows.slice(top + 1).flatMap(({ line, cells }) => {
    const [id, label, word, given, fingerprint] = [...columns, header.indexOf("given"), header.indexOf("fingerprint")].map((k) => cells[k] ?? "");
    const present = stateIn(word);
    if (present === undefined) throw new Error(`line ${line}: present must be yes, no or empty, not “${word}”`);
    if (present === null) return [];
    if (cells[header.indexOf("position")]?.trim()) throw new Error(`line ${line} is about one passage or patch, which only cmiml review can load`);
    return [{ id: unguarded(id), label: unguarded(label), given: stateIn(given) ?? null, present, fingerprint: fingerprint.trim(), line }];
  });
}
