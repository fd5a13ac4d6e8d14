// One tag's suggestions as a screen of tiles. The wrong ones are marked, and then the screen is decided at once.
// A mark is an answer already, but its tile stays on the screen.
const TILE = data.kind === "document" ? { width: 330, height: 135 } : { width: 175, height: Math.min(165, innerWidth / 3) }; // at least, in pixels
const GLANCE = 300; // milliseconds, in less than which nobody has seen a screen

let onScreen = [];
let offset = 0; // of the screen, among the tag's tiles in the chosen state
let columns = 1;
let screenSize = 1;

const isUnsettled = (cell) => stateOf(cell) === "open" || store.get(cell.key).isMark;
const tileState = (tile) => (tile.cells.some(isUnsettled) ? "" : tile.cells.some((cell) => stateOf(cell) === "skipped") ? "skipped" : "decided");
const showsOpen = () => $("grid-state").value === "";
const tilesOf = (label, state) => (suggestions.get(label) ?? []).filter((tile) => tileState(tile) === state);
// The answer that accepting the screen would give, or that was given: true, false, or null for a skip.
const verdictOn = (tile) => store.get((tile.cells.find(isUnsettled) ?? tile.cells[0]).key) ?? { present: true };

function showTiles(label, state, from) {
  takeOffered();
  setChoice("grid-tag", label);
  setChoice("grid-state", state);
  address.set({ suggested: $("grid-tag").value, tiles: state });
  offset = from;
  drawGrid();
}

// The tag with the most open questions that are worth asking, or else any that has open tiles.
function nextTag() {
  const open = [...suggestions.keys()].filter((label) => tilesOf(label, "").length);
  return open.find((label) => worthwhile(suggestions.get(label), [])) ?? open[0];
}

function acceptScreen() {
  // A tile whose picture is missing has not been seen.
  const isSeen = (tile) => tile.button.querySelector(".stage, .text") && tile.button.querySelector("img")?.naturalWidth !== 0;
  const after = onScreen.filter(isSeen).flatMap((tile) => tile.cells.filter(isUnsettled).map((cell) => decided(cell, verdictOn(tile).present)));
  const count = (side) => after.filter(([, { present }]) => present === side).length;
  if (!after.length) return;
  change(after, { offset });
  say("“", named($("grid-tag").value), `” added: ${count(true)}; left off: ${count(false)}`, count(null) ? `; skipped: ${count(null)}` : "");
  showTiles($("grid-tag").value, "", offset);
  focusWork();
}

// With false it marks the tile as wrong, and with null as skipped. A second time it takes the mark off.
function markTile(tile, present) {
  if (!showsOpen()) {
    change(tile.cells.map(({ key }) => [key, null]), { offset });
    say("Open again: ", named(tile.cells[0].id));
    return drawGrid();
  }
  const isMarked = verdictOn(tile).present === present;
  store.set(tile.cells.filter(isUnsettled).map((cell) => (isMarked ? [cell.key, null] : decided(cell, present, true))));
  drawMarks();
}

function drawMarks() {
  const count = (side) => onScreen.filter((tile) => verdictOn(tile).present === side).length;
  for (const tile of onScreen) {
    tile.button.setAttribute("aria-pressed", verdictOn(tile).present === false);
    tile.button.classList.toggle("skipped", verdictOn(tile).present === null);
  }
  $("grid-accept").firstChild.textContent = !showsOpen() || !onScreen.length ? "Accept"
    : `Accept ${count(true)}${count(false) ? `, reject ${count(false)}` : ""}${count(null) ? `, skip ${count(null)}` : ""}`;
  drawAdvice();
}

// A small drawing of an item, in a button. The result's promise says when it is there.
function itemButton(id, label, words, ...footer) {
  // A click that began on the slot would be lost if the drawing replaced it meanwhile.
  const slot = element("div", { style: "pointer-events: none" });
  const button = element("button", { type: "button", class: "tile", title: id }, slot, element("footer", {}, named(id), ...footer));
  const layers = data.kind === "photo" ? [] : layersOf([label || words].filter(Boolean).map(tagOf));
  button.drawn = store.view(id, label ? [label] : [], false, (view) => slot.replaceWith(drawing(id, view, layers, false)), words);
  return button;
}

function tileBox(tile, k) {
  const { id, label, isGuess } = tile.cells[0], burst = tile.cells.length > 1 ? [element("strong", {}, `×${tile.cells.length}`)] : [];
  const guess = isGuess ? [element("em", { title: "It is in the file already, marked as a model's guess" }, "guessed")] : [];
  const button = itemButton(id, label, "", ...burst, ...guess, tile.isFound ? "" : percent(tile.probability));
  Object.assign(button, { tabIndex: k ? -1 : 0, title: tile.cells.map((cell) => cell.id).join("\n") });
  // The other frames are decided too, so they are shown too.
  if (data.kind === "photo" && burst.length) {
    const frames = element("div", { class: "frames" });
    button.lastChild.before(frames);
    const others = tile.cells.slice(1).map((cell) => store.view(cell.id, [], false, (view) => frames.append(element("img", { src: view.picture, alt: cell.id }))));
    button.drawn = Promise.all([button.drawn, ...others]);
  }
  // In the decided tiles, another moves under the mouse after a click.
  button.onclick = (event) => (showsOpen() || event.detail < 2) && markTile(tile, false);
  button.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
  tile.button = button;
  const tool = (text, title, action) => Object.assign(element("button", { type: "button", title, "aria-label": title, tabindex: -1 }, text), { onclick: action });
  return element("div", { class: "cell" }, button, element("div", { class: "tools" },
    tool("⤢", "See it large (V)", () => enlargeTile(tile)),
    showsOpen() ? tool("?", "Skip it (S)", () => { markTile(tile, null); button.focus(); }) : ""));
}

const focusedTile = () => onScreen.find((tile) => tile.button === document.activeElement);

function enlargeTile(tile) {
  const cells = onScreen.flatMap((other) => other.cells.map((cell) => ({ ...cell, tile: showsOpen() ? other : null })));
  openViewer(cells, cells.findIndex((cell) => cell.key === tile.cells[0].key));
}

function emptyScreen(label) {
  if (!showsOpen()) return [`Nothing is ${$("grid-state").value} yet.`];
  if (nextTag() === undefined) return [store.isBusy ? "No suggestion is open yet." : "No suggestion is open."];
  const onward = element("button", { type: "button", id: "onward" }, "Go on with “", named(nextTag()), "”");
  onward.onclick = (event) => { if (event.detail < 2) { showTiles(nextTag(), "", 0); focusWork(); } };
  return [element("p", {}, "“", named(label), "” is done."), onward];
}

function drawGrid() {
  if ($("grid").hidden) return;
  const box = $("tiles"), hadFocus = box.contains(document.activeElement), label = $("grid-tag").value;
  const tiles = tilesOf(label, $("grid-state").value), rows = Math.max(1, Math.floor(box.clientHeight / TILE.height));
  columns = Math.max(1, Math.floor(box.clientWidth / TILE.width));
  screenSize = rows * columns;
  if (offset >= tiles.length) offset = 0;
  onScreen = tiles.slice(offset, offset + screenSize);
  box.style = `--rows: ${rows}; --columns: ${columns}`;
  box.replaceChildren(...onScreen.map(tileBox));
  if (!tiles.length) box.append(element("div", { class: "note" }, ...emptyScreen(label)));
  if (hadFocus) focusWork();
  $("grid-ask").replaceChildren(...(!tiles.length ? [] : showsOpen() ? ["Mark those that are not “", named(label), "”"] : ["Press one to reopen it: “", named(label), "”"]));
  const isSpent = showsOpen() && tiles.length && !tiles[0].isFound && !worthwhile(tiles, []);
  $("grid-count").textContent = tiles.length ? `${offset + 1} to ${offset + onScreen.length} of ${tiles.length}${isSpent ? "; few of these will change a tag" : ""}` : "";
  for (const option of $("grid-tag").options) setText(option, `${option.value} (${tilesOf(option.value, $("grid-state").value).length})`);
  const isFixed = !showsOpen() || !tiles.length;
  setIdle({ "grid-accept": true, "grid-flip": isFixed, "grid-undo": !steps.done.length });
  setIdle({ "grid-previous": offset === 0, "grid-next": offset + screenSize >= tiles.length });
  drawMarks();
  if (!isFixed) allowAccepting(onScreen);
}

async function allowAccepting(screen) {
  await Promise.allSettled(screen.map((tile) => tile.button.drawn));
  const pictures = [...$("tiles").querySelectorAll("img")].map((image) => image.decode());
  await Promise.allSettled([...pictures, new Promise((resolve) => { setTimeout(resolve, GLANCE); })]);
  if (screen === onScreen) setIdle({ "grid-accept": false });
}

function moveFocus(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step || event.altKey) return;
  event.preventDefault();
  const from = onScreen.indexOf(focusedTile());
  onScreen[from < 0 ? 0 : from + step]?.button.focus();
}

function listGridTags() {
  $("grid-tag").replaceChildren(...[...suggestions.keys()].map((label) => new Option("", label)));
  setChoice("grid-tag", address.get("suggested"));
}

function startGrid() {
  const turnTo = (from) => { showTiles($("grid-tag").value, $("grid-state").value, from); focusWork(); };
  setChoice("grid-state", address.get("tiles"));
  onPress("grid-accept", acceptScreen, { once: true });
  onPress("grid-flip", () => onScreen.forEach((tile) => verdictOn(tile).present !== null && markTile(tile, false)), { once: true });
  onPress("grid-undo", undo, { once: true });
  onPress("grid-previous", () => turnTo(Math.max(0, offset - screenSize)));
  onPress("grid-next", () => turnTo(offset + screenSize));
  onFilter("grid-filters", () => showTiles($("grid-tag").value, $("grid-state").value, 0));
  onKeys("grid-work", {
    a: "grid-accept", f: "grid-flip", u: "grid-undo", pageup: "grid-previous", pagedown: "grid-next",
    s: () => focusedTile() && showsOpen() && markTile(focusedTile(), null),
    v: () => focusedTile() && enlargeTile(focusedTile()),
  });
  $("grid-work").addEventListener("keydown", moveFocus);
  // After a click on a button below, Space must mark a tile, and not press that button again.
  $("grid-work").querySelector(".answers").addEventListener("click", (event) => event.detail && focusWork());
  addEventListener("resize", drawGrid);
}
