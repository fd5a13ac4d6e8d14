// What the questions and the grid share: the decisions, the steps that led to them, and the file that holds them.

const decisions = new Decisions(data);
const steps = { done: [], undone: [] }; // each is { before, after, show }

// A cell of the tag table, as the decisions name it.
function cellOf(bag, tag, given) {
  const id = data.ids[bag], label = data.tags[tag];
  return { bag, tag, id, label, given, key: cellKey(id, label) };
}

function stateOf(cell) {
  const decision = decisions.get(cell.key);
  return !decision ? "open" : decision.present === null ? "skipped" : "decided";
}

const countOf = (cells, state) => cells.filter((cell) => stateOf(cell) === state).length;
const decided = ({ id, label, given, key }, present) => [key, { id, label, given, present }];

// after holds [key, decision] pairs, where no decision opens the cell again. show brings their place back.
function change(after, show) {
  steps.done.push({ before: after.map(([key]) => [key, decisions.get(key)]), after, show });
  steps.undone = [];
  for (const [key, decision] of after) decisions.set(key, decision);
}

function retrace(from, to, side, message) {
  const step = from.pop();
  if (!step) return;
  to.push(step);
  for (const [key, decision] of step[side]) decisions.set(key, decision);
  say(message);
  step.show();
}

const undo = () => retrace(steps.done, steps.undone, "before", "Undone.");
const redo = () => retrace(steps.undone, steps.done, "after", "Done again.");

function say(...parts) {
  $("said").replaceChildren(...parts);
  $("problem").textContent = "";
}

function drawFiles() {
  const unsaved = decisions.unsaved().length;
  $("unsaved").textContent = unsaved ? `${unsaved} not saved` : "";
  $("save").classList.toggle("due", unsaved > 0);
  if (!decisions.isKept) $("problem").textContent ||= "This browser cannot keep the decisions. Save them before you leave.";
}

function save() {
  if (!decisions.all().length && !decisions.unsaved().length) return say("There is no decision to save yet.");
  const text = decisionsAsCsv(decisions.all(), new Map(data.fingerprints));
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: "decisions.csv" }).click();
  decisions.markSaved();
  say(`Decisions sent to your downloads as decisions.csv: ${decisions.all().length}`);
  drawFiles();
}

// asked holds the cells that this page knows the tags of.
async function load(file, asked, show) {
  const bytes = await file.arrayBuffer();
  let cells;
  try {
    cells = decisions.checked(decisionsInCsv(new TextDecoder("utf-8", { fatal: true }).decode(bytes)));
  } catch (error) {
    const cause = error instanceof TypeError ? "it is not text in UTF-8" : error.message;
    $("problem").textContent = `Nothing was loaded from ${file.name}: ${cause}.`;
    return;
  }
  const stale = asked.filter(({ key, given }) => given !== null && cells.get(key)?.given === !given);
  for (const { key } of stale) cells.delete(key);
  const overruled = [...cells].filter(([key, { present }]) => decisions.get(key)?.present === !present);
  change([...cells], show);
  say(`Decisions loaded: ${cells.size}`, overruled.length ? `; answers that they changed: ${overruled.length}` : "");
  show();
  if (!stale.length) return;
  $("problem").textContent = `Left out, as the tags have changed since ${file.name} was saved: `
    + `${counted(new Set(stale.map(({ key }) => key)).size, "decision")}, such as “${stale[0].label}” on ${stale[0].id}.`;
}
