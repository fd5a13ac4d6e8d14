// The review page as a whole: its panels, its keys and its filters.
const KEYS_SETTING = "cmiml:keys";
const PANELS = ["questions", "grid", "finding"].filter($);

function showPanel(name) {
  for (const panel of PANELS) {
    $(panel).hidden = panel !== name;
    $(`to-${panel}`).setAttribute("aria-pressed", panel === name);
  }
  address.set({ panel: name });
  if (name === "finding") drawFinding();
  else if (name === "grid") showTiles($("grid-tag").value, $("grid-state").value, offset);
  else if (offered || chosen.some((question) => !questions.includes(question)) || !chosen.length) filterQuestions();
  else drawQuestions();
  drawAdvice();
  focusWork();
}

// Where a step was made, with the filters as they were.
function showPlace(place) {
  if (place.address) history.replaceState(history.state, "", place.address);
  setChoice("grid-tag", address.get("suggested"));
  setChoice("grid-state", address.get("tiles"));
  offset = place.offset ?? 0;
  returnTo(place.key);
  showPanel(place.panel ?? (PANELS.includes(address.get("panel")) ? address.get("panel") : "questions"));
}

function redraw() {
  if (!$("questions").hidden) drawQuestions();
  drawGrid();
}

// The keys answer only while the focus is there.
function focusWork() {
  if (!$("questions").hidden) $("work").focus();
  else if (!$("grid").hidden) ($("tiles").querySelector(".tile") ?? $("grid-work")).focus();
}

// A new round shows at once only where there is nothing to move.
function offerRound(asked) {
  offered = asked;
  if (document.querySelector("dialog[open]") || document.activeElement.matches("select")) return;
  if (!$("questions").hidden && !shown[position]) filterQuestions();
  else if (!$("grid").hidden && !$("tiles").querySelector("button")) showTiles($("grid-tag").value, $("grid-state").value, 0);
  else if ($("questions").hidden && $("grid").hidden) takeOffered();
}

// Keys press buttons or call functions, but only while the focus is within the area that they answer for.
function onKeys(area, actions) {
  $(area).addEventListener("keydown", (event) => {
    // On a keyboard with another alphabet, the key in the letter's place will do.
    const key = /^[\x20-\x7e]+$/.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
    const isCommand = event.ctrlKey || event.metaKey, isLetter = key.length === 1;
    const action = isCommand ? area !== "viewer" && { z: event.shiftKey ? redo : undo, y: redo }[key] : actions[key];
    if (!action || event.altKey || (isLetter && !$("keys").checked)) return;
    event.preventDefault();
    // A key that is held down must not answer questions that nobody has seen.
    if (isLetter && event.repeat) return;
    if (typeof action === "string") $(action).click();
    else action();
  });
}

// After a choice by mouse or finger the keys answer again. One by keyboard keeps the focus, to go on typing.
function onFilter(form, apply) {
  let byPointer = false;
  $(form).addEventListener("pointerdown", () => { byPointer = true; });
  $(form).addEventListener("keydown", () => { byPointer = false; });
  $(form).addEventListener("change", () => {
    apply();
    if (byPointer) focusWork();
  });
}

async function loadFile() {
  const [file] = $("file").files;
  try {
    await store.load(file);
  } catch (error) {
    $("problem").textContent = `Nothing was loaded from ${file.name}: ${error.message}.`;
  }
  $("file").value = ""; // so that the same file can be loaded again
  filterQuestions();
  showPanel(address.get("panel"));
}

function start(asked) {
  takeRound(asked);
  startQuestions();
  startGrid();
  startViewer();
  for (const panel of PANELS) onPress(`to-${panel}`, () => showPanel(panel));
  onPress("save", () => { store.save(); focusWork(); }, { once: true });
  onPress("load", () => { $("file").click(); focusWork(); });
  $("file").onchange = loadFile;
  store.withStorage((storage) => { $("keys").checked = storage.getItem(KEYS_SETTING) !== "off"; });
  $("keys").onchange = () => store.withStorage((storage) => storage.setItem(KEYS_SETTING, $("keys").checked ? "on" : "off"));
  // A link or a tick box that was clicked has done its job.
  addEventListener("click", (event) => event.detail && event.target.closest("main a, #settings label") && setTimeout(focusWork));
  addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "s") return;
    event.preventDefault();
    if (!event.repeat) store.save();
  });
  const isGridFirst = asked.startsWithGrid || !questions.length || (PANELS.length > 2 && !worthwhile([], questions));
  const usual = suggestions.size && isGridFirst ? "grid" : questions.length ? "questions" : PANELS[2] ?? "questions";
  showPanel(PANELS.includes(address.get("panel")) ? address.get("panel") : usual);
}

store.start(start);
