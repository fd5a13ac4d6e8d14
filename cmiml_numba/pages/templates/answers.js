// What the panels share: the questions of this round, and the steps that led to the answers.
let questions = []; // each is a cell, with its suspicion, partner and kind
let suggestions = new Map(); // by tag, its tiles. Each is { probability, cells }: one item, or the frames of a burst
let examples = new Map(); // by tag, the ids of items that surely have it
let worthAsking = 1;
let offered = null; // a newer round, which waits for a moment at which nothing can move under the user's hand

const STEPS = `cmiml-steps:${data.collection}:${data.round}`;
const MOST_STEPS = 200;
// Each step is { before, after, place }.
const steps = JSON.parse(store.withStorage((storage) => storage.getItem(STEPS), "sessionStorage") ?? '{"done":[],"undone":[]}');

// A tag's index in the views.
function tagOf(label) {
  return data.tags.includes(label) ? data.tags.indexOf(label) : data.tags.push(label) - 1;
}

const cellOf = (id, label, given, isGuess = false) => ({ id, label, given, isGuess, key: cellKey(id, label) });
const suggestedCells = () => [...suggestions.values()].flat().flatMap((tile) => tile.cells);

function stateOf(cell) {
  const decision = store.get(cell.key);
  return !decision ? "open" : decision.present === null ? "skipped" : "decided";
}

const countOf = (cells, state) => cells.filter((cell) => stateOf(cell) === state).length;
const decided = ({ id, label, given, key }, present, isMark) => [key, { id, label, given, present, isMark }];

// What has been answered stays listed, so that it can be changed. The open questions give way to the new ones.
function takeRound(asked) {
  const isTouched = (cell) => stateOf(cell) !== "open";
  const kept = questions.filter(isTouched), keptKeys = new Set(kept.map(({ key }) => key));
  const fresh = asked.questions.map(({ id, label, given, suspicion, partner }) =>
    ({ ...cellOf(id, label, given), suspicion, partner, kind: given ? "remove" : "add" }));
  questions = [...kept, ...fresh.filter(({ key }) => !keptKeys.has(key))];

  const earlier = suggestions;
  suggestions = new Map();
  for (const [label, tiles] of [...asked.suggestions, ...[...earlier.keys()].map((gone) => [gone, []])]) {
    if (suggestions.has(label)) continue;
    const staying = (earlier.get(label) ?? []).filter((tile) => tile.isFound || tile.cells.some(isTouched));
    const taken = new Set(staying.flatMap((tile) => tile.cells.map(({ id }) => id)));
    const added = tiles.map(([probability, ...cells]) => ({
      probability, cells: cells.filter(([id]) => !taken.has(id)).map(([id, given, isGuess]) => cellOf(id, label, given, isGuess)),
    }));
    const all = [...staying, ...added.filter((tile) => tile.cells.length)];
    if (all.length) suggestions.set(label, all);
  }
  examples = new Map([...examples, ...asked.examples]);
  worthAsking = asked.worthAsking;
  offered = null;
  listQuestionTags();
  listGridTags();
}

// Called when the user has just moved on. Returns whether the questions are new.
function takeOffered() {
  if (!offered) return false;
  takeRound(offered);
  return true;
}

// after holds [key, decision] pairs, where no decision opens the cell again.
function change(after, place = {}) {
  const before = after.map(([key]) => [key, store.get(key)]);
  steps.done = [...steps.done.slice(-MOST_STEPS), { before, after, place: { ...place, address: location.hash } }];
  steps.undone = [];
  store.set(after);
  keepSteps();
}

function retrace(from, to, side, message) {
  const step = from.pop();
  if (!step) return;
  to.push(step);
  store.set(step[side]);
  keepSteps();
  say(message);
  showPlace(step.place);
}

const keepSteps = () => store.withStorage((storage) => storage.setItem(STEPS, JSON.stringify(steps)), "sessionStorage");
const undo = () => retrace(steps.done, steps.undone, "before", "Undone.");
const redo = () => retrace(steps.undone, steps.done, "after", "Done again.");

function say(...parts) {
  $("said").replaceChildren(...parts);
  $("problem").textContent = "";
}

// The open cells whose answer is likely enough to change what the files say. pages/review.py counts alike.
function worthwhile(tiles = [...suggestions.values()].flat(), doubts = questions) {
  const cells = tiles.flatMap(({ probability, cells: members }) => members.filter((cell) => Math.abs(cell.isGuess - probability) >= worthAsking));
  return new Set([...cells, ...doubts.filter(({ suspicion }) => suspicion >= worthAsking)]
    .filter((cell) => stateOf(cell) === "open").map(({ key }) => key)).size;
}

function drawAdvice() {
  const count = worthwhile(), isUnsure = store.isBusy || offered;
  setText($("advice"), count ? `${counted(count, "question")} worth your time`
    : isUnsure || worthAsking === 1 ? "" : "Further review is not worth your time");
  $("advice").title = "A question is worth your time if the answer has at least one chance in five of changing a tag.";
  setText($("to-questions"), `Doubts (${countOf(questions, "open")})`);
  setText($("to-grid"), `Suggestions (${countOf(suggestedCells(), "open")})`);
  store.draw();
}

// An item's tags as list items, with what has been decided about them here.
function tagItems(id, view, asked) {
  const answers = new Map(store.all().filter((one) => one.id === id && !one.fingerprint).map((one) => [one.label, one]));
  const had = [...view.tags ?? [], ...view.guesses ?? []];
  const items = [...new Set([...had, ...[...answers.values()].filter((one) => one.present).map((one) => one.label)])].map((label) => {
    const answer = answers.get(label), isGuess = !answer && view.guesses?.includes(label);
    const mark = answer?.present === false ? "del" : answer && !answer.given ? "ins" : "span";
    return element("li", { class: label === asked ? "asked" : "" }, element(mark, {}, named(label)), isGuess ? note(" (a guess)") : "");
  });
  return items.length ? items : [element("li", { class: "note" }, "no tags")];
}
