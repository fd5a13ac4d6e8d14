// One doubtful tag at a time.

const FILTERS = ["tag", "kind", "state"];
// The list holds only the questions around the current one, so that thousands cost no more than a few.
const LISTED = 100;

let chosen = []; // the questions of the chosen tag and kind
let shown = []; // those of them that were in the chosen state when the filters were set
let position = 0; // in shown, or its length at the end

function outcomeOf(question) {
  if (stateOf(question) !== "decided") return stateOf(question) === "open" ? "" : "Skipped";
  const { present } = store.get(question.key);
  return question.given ? (present ? "Kept" : "Removed") : (present ? "Added" : "Left off");
}

// The first open question from start onwards, or else before it, or else the end.
function nextOpen(start) {
  for (let k = 0; k < shown.length; k++) {
    if (stateOf(shown[(start + k) % shown.length]) === "open") return (start + k) % shown.length;
  }
  return shown.length;
}

const isOfKind = (question, kind) => kind === "" || (kind === "swap" ? question.partner !== null : question.kind === kind);

function filterQuestions() {
  takeOffered();
  const [tag, kind, state] = FILTERS.map((id) => $(id).value);
  address.set({ tag, kind, state });
  chosen = questions.filter((question) => (tag === "" || question.label === tag) && isOfKind(question, kind));
  shown = chosen.filter((question) => state === "" || stateOf(question) === state);
  goTo(state === "" ? nextOpen(0) : 0);
}

// With the filters that the address names.
function returnTo(key) {
  for (const id of FILTERS) setChoice(id, address.get(id));
  filterQuestions();
  const found = shown.findIndex((question) => question.key === key);
  if (found >= 0) goTo(found);
}

// accepted is true, false, or null to skip.
function answer(accepted) {
  const question = shown[position], wasDecided = stateOf(question) === "decided";
  // Skipping a question that has an answer only passes over it.
  if (accepted !== null || !wasDecided) {
    change([decided(question, accepted === null ? null : accepted !== question.given)], { key: question.key });
  }
  say(`${outcomeOf(question)}: “`, named(question.label), "” on ", named(question.id));
  if (offered && $("state").value === "" && !wasDecided) filterQuestions();
  else goTo($("state").value === "" && !wasDecided ? nextOpen(position + 1) : position + 1);
}

function reopen() {
  const question = shown[position];
  change([[question.key, undefined]], { key: question.key });
  say("Open again: “", named(question.label), "” on ", named(question.id));
  drawQuestions();
}

function goTo(to) {
  position = Math.max(0, Math.min(to, shown.length));
  drawQuestions();
}

function drawQuestions() {
  const question = shown[position];
  $("question").hidden = !question;
  $("end").hidden = Boolean(question);
  $("work").className = `work ${question?.kind ?? ""}`;
  if (question) drawQuestion(question);
  else drawEnd();
  setIdle({ accept: !question, reject: !question, skip: !question, enlarge: !question, next: !question, previous: !position });
  setIdle({ reopen: !question || stateOf(question) === "open", undo: !steps.done.length });
  drawList();
  drawProgress();
  drawAdvice();
  // The next item is then there at once.
  const next = shown[position + 1];
  if (next) store.view(next.id, [next.label], true, (view) => { if (view.picture) new Image().src = view.picture; });
}

function drawQuestion(question) {
  const { id, given, label, partner } = question, tag = tagOf(label);
  const verb = given ? "Remove" : "Add";
  $("ask").replaceChildren(element("strong", {}, verb), " the tag “", named(label), `” ${given ? "from" : "to"} this ${data.kind}?`);
  const swap = given ? [" It may stand for “", "”."] : [" “", "” may have been given instead."];
  $("why").replaceChildren(
    `It is ${percent(question.suspicion)} likely to be ${given ? "wrong" : "missing"}.`,
    ...(partner === null ? [] : [swap[0], named(partner), swap[1]]),
    element("strong", {}, outcomeOf(question) && ` Your answer: ${outcomeOf(question).toLowerCase()}.`));
  $("accept").firstChild.textContent = `Accept: ${verb.toLowerCase()} this tag`;
  $("reject").firstChild.textContent = given ? "Reject: keep this tag" : "Reject: leave it off";
  $("subject").replaceChildren();
  $("tags").replaceChildren();
  drawExamples(question);
  store.view(id, [label], true, (view) => {
    if (shown[position] !== question) return;
    const hint = view.heat ? "" : view.isEarly ? "Looking for its place…"
      : view.places[tag]?.length ? "The likeliest place for the tag is marked." : "No place looks like the tag.";
    if (store.answerInstance && canAnswer(view, label)) $("subject").replaceChildren(...answerable(id, view, label));
    else $("subject").replaceChildren(drawing(id, view, layersOf([tag]), true), caption(id, view, hint));
    $("tags").replaceChildren(...tagItems(id, view, label));
    $("question").scrollTop = $("subject").scrollTop = 0;
    $("subject").querySelector("mark")?.scrollIntoView({ block: "nearest" });
  });
}

function drawExamples({ id, label }) {
  const others = (examples.get(label) ?? []).filter((other) => other !== id && store.get(cellKey(other, label))?.present !== false);
  $("sure").replaceChildren("Sure examples of “", named(label), "”");
  $("examples").replaceChildren(...others.map((other) => {
    const item = element("li", { title: other });
    store.view(other, [label], false, (view) => {
      const drawn = drawing(other, view, layersOf([tagOf(label)]), false);
      item.replaceChildren(drawn, drawn.matches(".stage") ? "" : note(named(other)));
    });
    return item;
  }));
  if (!others.length) $("examples").append(element("li", { class: "note" }, "There are none."));
}

function drawEnd() {
  const open = countOf(questions, "open"), skipped = countOf(questions, "skipped");
  $("finished").textContent = !questions.length ? "No given tag is in doubt"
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
      outcomeOf(question) ? element("strong", {}, outcomeOf(question)) : note(percent(question.suspicion)),
      note(named(question.id)));
    button.onclick = () => goTo(first + k);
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
  const nDecided = countOf(chosen, "decided"), skipped = countOf(chosen, "skipped");
  const others = chosen.length === questions.length ? store.all().length - nDecided : 0;
  Object.assign($("bar"), { max: chosen.length || 1, value: nDecided });
  $("count").textContent = [
    `${nDecided} of ${chosen.length} decided`, skipped && `${skipped} skipped`, others && `${others} elsewhere`,
  ].filter(Boolean).join(" · ");
  // This tells when the rest is no longer worth the time.
  const isLeft = (question) => stateOf(question) !== "decided";
  const faults = Math.round(chosen.filter(isLeft).reduce((sum, question) => sum + question.suspicion, 0));
  $("expected").textContent = nDecided < chosen.length ? ` · about ${counted(faults, "mistake")} among the open ones` : "";
  const left = new Map();
  for (const { label } of questions.filter((question) => isLeft(question) && isOfKind(question, $("kind").value))) left.set(label, (left.get(label) ?? 0) + 1);
  for (const option of [...$("tag").options].slice(1)) setText(option, `${option.value} (${left.get(option.value) ?? 0})`);
}

function listQuestionTags() {
  const labels = [...new Set(questions.map(({ label }) => label))].sort(new Intl.Collator().compare);
  $("tag").replaceChildren(new Option("All", ""), ...labels.map((label) => new Option("", label)));
  setChoice("tag", address.get("tag"));
}

function startQuestions() {
  for (const id of FILTERS) setChoice(id, address.get(id));
  $("outlining").hidden = data.kind !== "photo";
  $("outline").onchange = () => document.body.classList.toggle("plain", !$("outline").checked);
  onPress("accept", () => answer(true), { once: true });
  onPress("reject", () => answer(false), { once: true });
  onPress("skip", () => answer(null), { once: true });
  onPress("reopen", reopen);
  onPress("enlarge", () => openViewer(shown, position));
  onPress("undo", undo, { once: true });
  onPress("previous", () => goTo(position - 1));
  onPress("next", () => goTo(position + 1));
  onFilter("filters", filterQuestions);
  const keys = { a: "accept", r: "reject", s: "skip", x: "reopen", u: "undo", o: "outline", v: "enlarge", arrowleft: "previous", arrowright: "next" };
  onKeys("work", keys);
  onKeys("list", { ...keys, arrowup: "previous", arrowdown: "next" });
  filterQuestions();
}
