// One tag's suggestions as a screen of tiles. The wrong ones are marked, and then the screen is decided at once.
// A tile is one item, or all the frames of a burst.

const suggestions = new Map(data.suggestions.map(({ tag, tiles }) => [
  data.tags[tag],
  tiles.map(([probability, ...cells]) => ({ probability, cells: cells.map(([bag, given]) => cellOf(bag, tag, given)) })),
]));
const TILE = data.kind === "document" ? { width: 330, height: 135 } : { width: 175, height: Math.min(165, innerWidth / 3) }; // at least, in pixels
const GLANCE = 300; // milliseconds, in less than which nobody has seen a screen

const marked = new Set(); // the tiles that are marked as wrong, and not decided yet
let onScreen = [];
let offset = 0; // of the screen, among the tag's tiles in the chosen state
let columns = 1;
let screenSize = 1;

const undecided = (tile) => tile.cells.filter((cell) => stateOf(cell) !== "decided");
const isOpen = (tile) => undecided(tile).length > 0;
const showsDecided = () => $("grid-state").value === "decided";
const listedTiles = () => (suggestions.get($("grid-tag").value) ?? []).filter((tile) => isOpen(tile) !== showsDecided());

function showTiles(label, state, from) {
  setChoice("grid-tag", label);
  setChoice("grid-state", state);
  address.set({ suggested: $("grid-tag").value, tiles: state });
  offset = from;
  drawGrid();
}

// Makes a step of the given changes, which undo brings back to this screen.
function changeScreen(after) {
  const place = [$("grid-tag").value, $("grid-state").value, offset];
  change(after, () => { showPanel("grid"); showTiles(...place); });
}

function acceptScreen() {
  // A tile whose picture is missing has not been seen.
  const seen = onScreen.filter((_, k) => $("tiles").children[k].querySelector("img")?.naturalWidth !== 0);
  const after = seen.flatMap((tile) => undecided(tile).map((cell) => decided(cell, !marked.has(tile))));
  const nAdded = after.filter(([, { present }]) => present).length;
  if (!after.length) return;
  changeScreen(after);
  say("“", named($("grid-tag").value), `” added: ${nAdded}; left off: ${after.length - nAdded}`);
  const next = [...suggestions].find(([, tiles]) => tiles.some(isOpen));
  if (!listedTiles().length && next) showTiles(next[0], "", 0);
  else drawGrid();
}

function pressTile(tile) {
  if (showsDecided()) {
    changeScreen(tile.cells.map(({ key }) => [key, undefined]));
    say("Open again: ", named(tile.cells[0].id));
    return drawGrid();
  }
  if (!marked.delete(tile)) marked.add(tile);
  drawMarks();
}

function drawMarks() {
  const isNo = (tile) => (showsDecided() ? !decisions.get(tile.cells[0].key).present : marked.has(tile));
  onScreen.forEach((tile, k) => $("tiles").children[k].setAttribute("aria-pressed", isNo(tile)));
  const nWrong = onScreen.filter(isNo).length;
  $("grid-accept").firstChild.textContent = showsDecided() ? "Accept"
    : `Accept ${onScreen.length - nWrong}${nWrong ? `, reject ${nWrong}` : ""}`;
}

function tileButton(tile, k) {
  const { bag, tag, id } = tile.cells[0], burst = tile.cells.length > 1 ? [element("strong", {}, `×${tile.cells.length}`)] : [];
  // The other frames are decided too, so they are shown too.
  const frames = data.kind !== "photo" ? []
    : tile.cells.slice(1).map((cell) => element("img", { src: data.views[cell.bag].picture, alt: cell.id }));
  const button = element("button", { type: "button", class: "tile", tabindex: k ? -1 : 0, title: tile.cells.map((cell) => cell.id).join("\n") },
    drawing(id, data.views[bag], data.kind === "photo" ? [] : layersOf([tag]), false),
    ...(frames.length ? [element("div", { class: "frames" }, ...frames)] : []),
    element("footer", {}, named(id), ...burst, percent(tile.probability)));
  // In the decided tiles, another moves under the mouse after a click.
  button.onclick = (event) => !(showsDecided() && event.detail > 1) && pressTile(tile);
  button.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
  return button;
}

function drawGrid() {
  if ($("grid").hidden) return;
  const box = $("tiles"), hadFocus = box.contains(document.activeElement), label = $("grid-tag").value, tiles = listedTiles();
  const rows = Math.max(1, Math.floor(box.clientHeight / TILE.height));
  columns = Math.max(1, Math.floor(box.clientWidth / TILE.width));
  screenSize = rows * columns;
  if (offset >= tiles.length) offset = 0;
  onScreen = tiles.slice(offset, offset + screenSize);
  box.style = `--rows: ${rows}; --columns: ${columns}`;
  box.replaceChildren(...onScreen.map(tileButton));
  if (!tiles.length) box.append(note(showsDecided() ? "Nothing is decided yet." : "No suggestion is open. Save the decisions."));
  if (hadFocus) (box.querySelector(".tile") ?? $("grid-work")).focus();
  $("grid-ask").replaceChildren(...(!label ? [] : showsDecided() ? ["Press one to reopen it: “", named(label), "”"] : ["Mark those that are not “", named(label), "”"]));
  $("grid-count").textContent = tiles.length ? `${offset + 1} to ${offset + onScreen.length} of ${tiles.length}, the likeliest first` : "";
  for (const option of $("grid-tag").options) setText(option, `${option.value} (${suggestions.get(option.value).filter(isOpen).length})`);
  const isFixed = showsDecided() || !tiles.length;
  setIdle({ "grid-accept": true, "grid-flip": isFixed, "grid-undo": !steps.done.length });
  setIdle({ "grid-previous": offset === 0, "grid-next": offset + screenSize >= tiles.length });
  drawMarks();
  drawFiles();
  if (!isFixed) allowAccepting(onScreen);
}

async function allowAccepting(screen) {
  const pictures = [...$("tiles").querySelectorAll("img")].map((image) => image.decode());
  await Promise.allSettled([...pictures, new Promise((resolve) => { setTimeout(resolve, GLANCE); })]);
  if (screen === onScreen) setIdle({ "grid-accept": false });
}

function moveFocus(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step || event.altKey) return;
  event.preventDefault();
  const tiles = [...$("tiles").querySelectorAll(".tile")], from = tiles.indexOf(document.activeElement);
  tiles[from < 0 ? 0 : from + step]?.focus();
}

function startGrid() {
  $("grid-tag").append(...[...suggestions.keys()].map((label) => new Option("", label)));
  setChoice("grid-tag", address.get("suggested"));
  setChoice("grid-state", address.get("tiles"));
  onPress("grid-accept", acceptScreen, { once: true });
  onPress("grid-flip", () => onScreen.forEach(pressTile), { once: true });
  onPress("grid-undo", undo, { once: true });
  onPress("grid-previous", () => { offset = Math.max(0, offset - screenSize); drawGrid(); });
  onPress("grid-next", () => { offset += screenSize; drawGrid(); });
  onFilter("grid-filters", "grid-work", () => showTiles($("grid-tag").value, $("grid-state").value, 0));
  onKeys("grid-work", { a: "grid-accept", f: "grid-flip", u: "grid-undo", pageup: "grid-previous", pagedown: "grid-next" });
  $("grid-work").addEventListener("keydown", moveFocus);
  addEventListener("resize", drawGrid);
}
