// The review itself: which question is shown, and what the buttons and keys do.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const decisions = new Decisions(data);
const drawing = DRAWINGS[data.kind] ?? byInstances(data.kind);
const questions = data.questions.map((question) => {
  const id = data.ids[question.bag], label = data.tags[question.tag];
  return { ...question, id, label, key: cellKey(id, label), kind: question.given ? "remove" : "add" };
});
// The list holds only the questions around the current one, so that thousands cost no more than a few.
const LISTED = 100;

let shown = []; // the questions that passed the filters when those were set
let position = 0; // in shown, or its length at the end
const steps = []; // for undo: each is the question that was shown, and what its changed cells held before

function stateOf(question) {
  const decision = decisions.get(question.key);
  return !decision ? "open" : decision.present === null ? "skipped" : "decided";
}

function outcomeOf(question) {
  if (stateOf(question) !== "decided") return stateOf(question) === "open" ? "" : "Skipped";
  const { present } = decisions.get(question.key);
  return question.given ? (present ? "Kept" : "Removed") : (present ? "Added" : "Left off");
}

function countOf(some, state) {
  return some.filter((question) => stateOf(question) === state).length;
}

// The first open question from start onwards, or else before it, or else the end.
function nextOpen(start) {
  for (let k = 0; k < shown.length; k++) {
    if (stateOf(shown[(start + k) % shown.length]) === "open") return (start + k) % shown.length;
  }
  return shown.length;
}

function filter() {
  const [tag, kind, state] = ["tag", "kind", "state"].map((id) => $(id).value);
  shown = questions.filter((question) =>
    (tag === "" || question.tag === Number(tag))
    && (kind === "" || (kind === "swap" ? question.partner !== null : question.kind === kind))
    && (state === "" || stateOf(question) === state));
  position = state === "" ? nextOpen(0) : 0;
}

function change(cells) {
  steps.push({ question: shown[position], before: [...cells.keys()].map((key) => [key, decisions.get(key)]) });
  for (const [key, decision] of cells) decisions.set(key, decision);
}

// accepted is true, false, or null to skip.
function answer(accepted) {
  const question = shown[position];
  if (!question) return;
  const { id, label, given, key } = question, wasDecided = stateOf(question) === "decided";
  // Skipping a question that has an answer only passes over it.
  if (accepted !== null || !wasDecided) {
    change(new Map([[key, { id, label, given, present: accepted === null ? null : accepted !== given }]]));
  }
  say(`${outcomeOf(question)}: “`, named(label), "” on ", named(id));
  go($("state").value === "" && !wasDecided ? nextOpen(position + 1) : position + 1);
}

function undo() {
  const step = steps.pop();
  if (!step) return;
  for (const [key, decision] of step.before) decisions.set(key, decision);
  if (step.question && !shown.includes(step.question)) {
    $("filters").reset();
    filter();
  }
  say("Undone.");
  go(step.question ? shown.indexOf(step.question) : nextOpen(0));
}

function go(to) {
  position = Math.max(0, Math.min(to, shown.length));
  draw();
  // In a narrow window the page scrolls, and a new question must not start out of sight.
  if ($("work").getBoundingClientRect().top < 0) $("work").scrollIntoView();
}

function say(...parts) {
  $("said").replaceChildren(...parts);
  $("problem").textContent = "";
}

function save() {
  if (!decisions.all().length) return say("There is no decision to save yet.");
  const text = decisionsAsCsv(decisions.all(), new Map(data.fingerprints));
  const address = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href: address, download: "decisions.csv" }).click();
  decisions.markSaved();
  say(`Decisions sent to your downloads as decisions.csv: ${decisions.all().length}`);
  drawProgress();
}

async function load(file) {
  const bytes = await file.arrayBuffer();
  let cells;
  try {
    cells = decisions.checked(decisionsInCsv(new TextDecoder("utf-8", { fatal: true }).decode(bytes)));
  } catch (error) {
    const cause = error instanceof TypeError ? "save it as CSV in UTF-8" : error.message;
    $("problem").textContent = `Nothing was loaded from ${file.name}: ${cause}.`;
    return;
  }
  const overruled = [...cells].filter(([key, { present }]) => decisions.get(key)?.present === !present);
  change(cells);
  say(`Decisions loaded: ${cells.size}`, overruled.length ? `; answers that they changed: ${overruled.length}` : "");
  filter();
  draw();
}

function draw() {
  const question = shown[position];
  $("question").hidden = !question;
  $("end").hidden = Boolean(question);
  $("work").className = question?.kind ?? "";
  if (question) drawQuestion(question);
  else drawEnd();
  const idle = { accept: !question, reject: !question, skip: !question, undo: !steps.length, next: !question, previous: !position };
  for (const [id, isIdle] of Object.entries(idle)) $(id).setAttribute("aria-disabled", isIdle);
  drawList();
  drawProgress();
  // The next photo is then there at once.
  if (data.kind === "photo" && shown[position + 1]) new Image().src = data.bags[shown[position + 1].bag].picture;
}

function drawQuestion(question) {
  const { given, label, partner } = question, bag = data.bags[question.bag];
  const verb = given ? "Remove" : "Add";
  $("ask").replaceChildren(element("strong", {}, verb), " the tag “", named(label), `” ${given ? "from" : "to"} this ${data.kind}?`);
  const percent = Math.round(100 * question.suspicion);
  const chance = percent < 1 ? "Under 1" : percent > 99 ? "Over 99" : percent;
  const swap = given ? [" It may stand for “", "”."] : [" “", "” may have been given instead."];
  $("why").replaceChildren(
    `${chance}% likely to be ${given ? "wrong" : "missing"}.`,
    ...(partner === null ? [] : [swap[0], named(data.tags[partner]), swap[1]]),
    element("strong", {}, outcomeOf(question) && ` Your answer: ${outcomeOf(question).toLowerCase()}.`));
  $("accept").firstChild.textContent = `Accept: ${verb.toLowerCase()} this tag`;
  $("reject").firstChild.textContent = given ? "Reject: keep this tag" : "Reject: leave it off";
  $("subject").replaceChildren(...drawing.subject(question, bag));
  $("subject").scrollTop = 0;
  drawTags(question, bag.tags);

  const examples = data.examples[question.tag].filter((example) =>
    example.bag !== question.bag && decisions.get(cellKey(data.ids[example.bag], label))?.present !== false);
  $("sure").replaceChildren("Sure examples of “", named(label), "”");
  $("examples").replaceChildren(...examples.map((example) =>
    element("li", {}, ...drawing.example(data.ids[example.bag], example.shown))));
  if (!examples.length) $("examples").append(element("li", { class: "note" }, "There are none."));
}

// The bag's tags, with what has been decided about them on this page.
function drawTags(question, given) {
  const others = questions.filter((other) => other.bag === question.bag);
  const outcomes = new Map(others.map((other) => [other.tag, outcomeOf(other)]));
  const added = others.map((other) => other.tag).filter((tag) => outcomes.get(tag) === "Added");
  $("tags").replaceChildren(...[...given, ...added].map((tag) => {
    const name = named(data.tags[tag]), mark = { Added: "ins", Removed: "del" }[outcomes.get(tag)];
    return element("li", { class: tag === question.tag ? "asked" : "" }, mark ? element(mark, {}, name) : name);
  }));
  if (!$("tags").children.length) $("tags").append(element("li", { class: "note" }, "no tags"));
}

function drawEnd() {
  const [open, skipped] = [countOf(questions, "open"), countOf(questions, "skipped")];
  $("finished").textContent = !questions.length ? "There is nothing left to ask"
    : !shown.length ? "No question passes these filters"
    : open + skipped ? "That was the last of these questions" : "Every question is answered";
  $("rest").textContent = open + skipped ? `Still open: ${open}; skipped: ${skipped}. The filters bring them up.` : "";
  $("accept").firstChild.textContent = "Accept";
  $("reject").firstChild.textContent = "Reject";
}

function drawList() {
  const list = $("list"), hadFocus = list.contains(document.activeElement);
  const first = Math.max(0, Math.min(position - LISTED / 2, shown.length - LISTED));
  let current = null;
  list.replaceChildren(...shown.slice(first, first + LISTED).map((question, k) => {
    // The list is one stop for the Tab key, and the arrows move within it.
    const button = element("button", { type: "button", class: question.kind, tabindex: -1 },
      element("span", {}, element("b", {}, question.given ? "Remove " : "Add "), named(question.label)),
      outcomeOf(question) ? element("strong", {}, outcomeOf(question)) : note(`${Math.round(100 * question.suspicion)}%`),
      note(named(question.id)));
    button.onclick = () => go(first + k);
    if (first + k === position) button.setAttribute("aria-current", true);
    if (first + k <= position) current = button;
    return element("li", {}, button);
  }));
  $("position").textContent = `${position < shown.length ? position + 1 : "End"} of ${shown.length}`;
  if (!current) return;
  current.tabIndex = 0;
  list.scrollTop = current.offsetTop - list.clientHeight / 3;
  if (hadFocus) current.focus({ preventScroll: true });
}

function drawProgress() {
  const [decided, skipped] = [countOf(questions, "decided"), countOf(questions, "skipped")];
  const others = decisions.all().length - decided, unsaved = decisions.unsaved().length;
  Object.assign($("bar"), { max: questions.length || 1, value: decided });
  $("count").textContent = [
    `${decided} of ${questions.length} decided`, skipped && `${skipped} skipped`, others && `${others} from earlier`,
  ].filter(Boolean).join(" · ");
  // This tells when the rest is no longer worth the time.
  const left = questions.filter((question) => stateOf(question) !== "decided");
  const faults = Math.round(left.reduce((sum, question) => sum + question.suspicion, 0));
  $("expected").textContent = left.length ? ` · about ${faults} ${faults === 1 ? "fault" : "faults"} in the rest` : "";
  $("unsaved").textContent = unsaved ? `${unsaved} not saved` : "";
  $("save").classList.toggle("due", unsaved > 0);
  if (!decisions.isKept) $("problem").textContent ||= "This browser cannot keep the decisions. Save them before you leave.";
}

function onKey(event) {
  // On a keyboard with another alphabet, the key in the letter's place will do.
  const key = /^[\x20-\x7e]+$/.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
  const inList = $("list").contains(event.target), isArrow = key.startsWith("arrow");
  const plain = { a: "accept", r: "reject", s: "skip", u: "undo", o: "outline", arrowleft: "previous", arrowright: "next" };
  const keys = event.ctrlKey || event.metaKey ? { z: "undo", s: "save" }
    : inList ? { ...plain, arrowup: "previous", arrowdown: "next" } : plain;
  if (!keys[key] || event.altKey || (isArrow ? event.target.matches("select") : !$("keys").checked)) return;
  event.preventDefault();
  // A key that is held down must not answer questions that nobody has seen.
  if (isArrow || !event.repeat) $(keys[key]).click();
}

function start() {
  const counts = new Map();
  for (const { tag } of questions) counts.set(tag, (counts.get(tag) ?? 0) + 1);
  for (const tag of [...counts.keys()].sort((a, b) => data.tags[a].localeCompare(data.tags[b]))) {
    $("tag").add(new Option(`${data.tags[tag]} (${counts.get(tag)})`, tag));
  }
  $("outlining").hidden = data.kind !== "photo";
  $("examples").classList.toggle("photos", data.kind === "photo");
  const clicks = {
    // The second click of a double click would answer a question that nobody has seen.
    accept: (event) => event.detail < 2 && answer(true),
    reject: (event) => event.detail < 2 && answer(false),
    skip: () => answer(null),
    undo,
    previous: () => go(position - 1),
    next: () => go(position + 1),
    save,
    load: () => $("file").click(),
    outline: () => { document.body.classList.toggle("plain", !$("outline").checked); },
  };
  for (const [id, action] of Object.entries(clicks)) $(id).addEventListener("click", action);
  $("filters").onchange = () => { filter(); draw(); };
  $("file").onchange = async () => {
    await load($("file").files[0]);
    $("file").value = ""; // so that the same file can be loaded again
  };
  addEventListener("keydown", onKey);
  addEventListener("storage", () => { if (decisions.isKept) { decisions.restore(); draw(); } });
  addEventListener("beforeunload", (event) => {
    if (!decisions.isKept && decisions.unsaved().length) event.preventDefault();
  });
  filter();
  draw();
}

start();
