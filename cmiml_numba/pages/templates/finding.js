// The live window's third panel: search by words or likeness, browsing by tag, and beginning a tag.
const FOUND_A_PAGE = 48;
let found = [];
let search = null; // the one whose results are shown or awaited

async function find(changes = {}) {
  address.set({ words: "", like: "", with: "", page: "", ...changes }, true);
  await drawFinding();
}

async function drawFinding() {
  const wanted = { words: address.get("words"), like: address.get("like"), label: address.get("with") };
  if (document.activeElement !== $("words")) $("words").value = wanted.words;
  const tags = [...store.counts].sort(([a], [b]) => new Intl.Collator().compare(a, b));
  $("with").replaceChildren(new Option("Any", ""), ...tags.map(([label, count]) => new Option(`${label} (${count})`, label)));
  setChoice("with", wanted.label);
  const awaited = search = wanted;
  $("found-count").textContent = "Looking…";
  const result = await call("find", wanted).catch((error) => { complain(error); return []; });
  if (awaited !== search) return;
  found = result;
  if (wanted.words) $("name").value = wanted.words;
  drawFound();
}

function drawFound() {
  const first = FOUND_A_PAGE * Math.max(0, Number(address.get("page")) || 0), shownNow = found.slice(first, first + FOUND_A_PAGE);
  const order = search.like ? [", the most like ", named(search.like), " first"] : search.words ? [", the best first"]
    : search.label && data.kind !== "photo" ? [", the least sure evidence first"] : [];
  $("found-count").replaceChildren(...(found.length ? [`${first + 1} to ${first + shownNow.length} of ${found.length}`, ...order] : [`No ${data.kind} is found`]));
  $("found").replaceChildren(...shownNow.map((item, k) => {
    const guess = item.guesses.includes(search.label) ? [element("em", {}, "guessed")] : [];
    // A slide has no picture but a tag's heat map.
    const label = search.label || (data.kind === "slide" && item.tags[0]) || "";
    return Object.assign(itemButton(item.id, label, search.words, ...guess), { onclick: () => openViewer(found, first + k, search.label) });
  }));
  const nGood = found.filter((item) => item.isGood).length;
  $("found").children[Math.max(nGood - first, 0)]?.before(divider(END_OF_MATCHES[Math.sign(nGood)]));
  $("found").scrollTop = 0;
  setIdle({ "found-previous": first === 0, "found-next": first + FOUND_A_PAGE >= found.length, "make-keyword": !found.length });
}

async function beginTag() {
  return call("tag", { name: $("name").value, description: $("description").value });
}

// The hits go before the tag's other suggestions, where the wrong ones are marked as usual.
async function makeKeyword() {
  const label = await beginTag();
  const first = FOUND_A_PAGE * (Number(address.get("page")) || 0);
  const tiles = found.slice(first, first + FOUND_A_PAGE).filter((item) => !item.tags.includes(label))
    .map((item) => ({ isFound: true, probability: 0, cells: [cellOf(item.id, label, null, item.guesses.includes(label))] }));
  const ids = new Set(tiles.map((tile) => tile.cells[0].id));
  suggestions.set(label, [...tiles, ...(suggestions.get(label) ?? []).filter((tile) => !tile.cells.some(({ id }) => ids.has(id)))]);
  address.set({ suggested: label, tiles: "" });
  listGridTags();
  showPlace({ panel: "grid" });
}

function startFinding() {
  const turn = (step) => { address.set({ page: (Number(address.get("page")) || 0) + step }); drawFound(); };
  $("searching").onsubmit = (event) => { event.preventDefault(); say(); find({ words: $("words").value.trim(), with: $("with").value }); };
  $("with").onchange = () => $("searching").requestSubmit();
  $("naming").onsubmit = (event) => event.preventDefault();
  onPress("found-previous", () => turn(-1));
  onPress("found-next", () => turn(1));
  onPress("make-keyword", () => makeKeyword().catch(complain));
  onPress("begin-tag", () => beginTag().then((label) => say("“", named(label), "” is begun. Its suggestions will come shortly."), complain));
  onPress("more", () => {
    address.set({ words: "", like: viewed[viewedAt].id, with: "", page: "" }, true);
    $("viewer").close();
    showPanel("finding");
  });
  addEventListener("popstate", () => showPlace({}));
}
