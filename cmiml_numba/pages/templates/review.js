// The review page as a whole: its two panels, its keys and its filters.

const KEYS_SETTING = "cmiml:keys";

function showPanel(name) {
  for (const panel of ["questions", "grid"]) {
    $(panel).hidden = panel !== name;
    $(`to-${panel}`).setAttribute("aria-pressed", panel === name);
  }
  address.set({ panel: name });
  redraw();
  const work = $(name === "grid" ? "grid-work" : "work");
  if (!$(name).contains(document.activeElement) || document.activeElement.matches("select")) work.focus();
}

function redraw() {
  if ($("grid").hidden) drawQuestions();
  else drawGrid();
}

// Keys press buttons, but only while the focus is within the area that they answer for.
function onKeys(area, buttons) {
  $(area).addEventListener("keydown", (event) => {
    // On a keyboard with another alphabet, the key in the letter's place will do.
    const key = /^[\x20-\x7e]+$/.test(event.key) ? event.key.toLowerCase() : event.code.replace("Key", "").toLowerCase();
    const isCommand = event.ctrlKey || event.metaKey, isLetter = key.length === 1;
    const action = isCommand ? { z: event.shiftKey ? redo : undo, y: redo }[key] : buttons[key] && (() => $(buttons[key]).click());
    if (!action || event.altKey || (isLetter && !$("keys").checked)) return;
    event.preventDefault();
    // A key that is held down must not answer questions that nobody has seen.
    if (!isLetter || !event.repeat) action();
  });
}

// After a choice by mouse or finger the keys answer again. One by keyboard keeps the focus, to go on typing.
function onFilter(form, work, apply) {
  let byPointer = false;
  $(form).addEventListener("pointerdown", () => { byPointer = true; });
  $(form).addEventListener("keydown", () => { byPointer = false; });
  $(form).addEventListener("change", () => {
    apply();
    if (byPointer) $(work).focus();
  });
}

function start() {
  startQuestions();
  startGrid();
  const suggested = [...suggestions.values()].flat().flatMap((tile) => tile.cells);
  $("to-questions").textContent = `Doubts (${questions.length})`;
  $("to-grid").textContent = `Suggestions (${suggested.length})`;
  onPress("to-questions", () => showPanel("questions"));
  onPress("to-grid", () => showPanel("grid"));
  onPress("save", () => { save(); showPanel(address.get("panel")); }, { once: true });
  onPress("load", () => $("file").click());
  $("file").onchange = async () => {
    await load($("file").files[0], [...questions, ...suggested], () => { filterQuestions(); showPanel(address.get("panel")); });
    $("file").value = ""; // so that the same file can be loaded again
  };
  decisions.withStorage((storage) => { $("keys").checked = storage.getItem(KEYS_SETTING) !== "off"; });
  $("keys").onchange = () => decisions.withStorage((storage) => storage.setItem(KEYS_SETTING, $("keys").checked ? "on" : "off"));
  addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "s") return;
    event.preventDefault();
    if (!event.repeat) save();
  });
  addEventListener("storage", () => { if (decisions.isKept) { decisions.restore(); redraw(); } });
  addEventListener("beforeunload", (event) => {
    if (!decisions.isKept && decisions.unsaved().length) event.preventDefault();
  });
  const usual = suggested.length && (data.startsWithGrid || !questions.length) ? "grid" : "questions";
  showPanel(["grid", "questions"].includes(address.get("panel")) ? address.get("panel") : usual);
}

start();
