// The gallery: which items pass the filters, a page of them, and one of them large. The items come ranked.

const folded = (text) => text.normalize().toLowerCase();
const tagNamed = (name) => (data.tags.includes(name) ? data.tags.indexOf(name) : null);
const searchable = new Map(); // each item's name, tags and text, once they have been needed
const NEAR_MISS = 0.1; // an item that lacks the chosen tag is still shown, apart, from this probability
let shown = [];
let drawnPage = null; // the address of the page that is drawn behind the large view

function matches(item, words) {
  if (!searchable.has(item)) searchable.set(item, folded([item.id, ...item.tags.filter((entry) => entry[2]).map(([tag]) => data.tags[tag]), ...Object.values(item.view.passages ?? {})].join(" ")));
  return searchable.get(item).includes(words);
}

function filtered(tag, words) {
  const items = words ? data.items.filter((item) => matches(item, words)) : data.items;
  if (address.get("untagged")) return items.filter((item) => !hasTag(item));
  if (tag === null) return items;
  const entries = items.map((item) => [item, item.tags.find(([listed]) => listed === tag)]).filter(([, entry]) => entry?.[2] || entry?.[1] >= NEAR_MISS);
  return entries.sort(([, a], [, b]) => b[2] - a[2] || b[1] - a[1]).map(([item]) => item);
}

function go(changes, isStep) {
  address.set(changes, isStep);
  draw();
}

const chooseTag = (tag) => go({ tag: tag === null ? "" : data.tags[tag], untagged: "", page: "" }, true);
const pageNumber = () => Math.max(1, Math.min(Number(address.get("page")) || 1, Math.ceil(shown.length / data.pageSize)));

function drawPage(tag) {
  shown = filtered(tag, folded(address.get("find").trim()));
  const first = (pageNumber() - 1) * data.pageSize, items = shown.slice(first, first + data.pageSize);
  $("tag").value = address.get("untagged") ? "none" : tag ?? "";
  if ($("find").value !== address.get("find")) $("find").value = address.get("find");
  const isHit = (item) => (tag === null ? item.isGood !== false : item.tags.some(([listed, , isGiven]) => listed === tag && isGiven));
  const nHits = shown.filter(isHit).length, nNear = tag === null ? 0 : shown.length - nHits;
  const all = counted(shown.length - nNear, data.kind) + (nNear ? ` and ${nNear} near ${nNear === 1 ? "miss" : "misses"}` : "");
  $("count").value = shown.length ? `${first + 1} to ${first + items.length} of ${all}` : `No ${data.kind} matches`;
  setIdle({ earlier: first === 0, later: first + items.length >= shown.length });
  $("cards").replaceChildren(...items.map((item) => {
    const figure = card(item, tag, chooseTag, `#${new URLSearchParams({ item: item.id })}`);
    figure.firstChild.onclick = (event) => {
      event.preventDefault();
      go({ item: item.id }, true);
    };
    return figure;
  }));
  const heading = tag === null ? [END_OF_MATCHES[Math.sign(nHits)]] : ["Near misses, which are not tagged “", named(data.tags[tag]), "”"];
  $("cards").children[Math.max(nHits - first, 0)]?.before(divider(...heading));
  scrollTo(0, 0);
}

const openPosition = () => shown.findIndex((item) => item.id === address.get("item"));

function drawLarge(tag) {
  const position = openPosition();
  if (position < 0) return $("viewer").close();
  $("position").textContent = `${position + 1} of ${shown.length}`;
  setIdle({ previous: position === 0, next: position === shown.length - 1 });
  // Here a tag is chosen for this item alone.
  $("large").replaceChildren(card(shown[position], tag, (chosen) => { drawLarge(chosen); $("close").focus(); }, null));
  if (!$("viewer").open) $("viewer").showModal();
}

function draw() {
  const tag = tagNamed(address.get("tag"));
  const page = JSON.stringify(["tag", "untagged", "find", "page"].map(address.get));
  if (page !== drawnPage) drawPage(tag);
  drawnPage = page;
  drawLarge(tag);
}

function closeLarge() {
  if (history.state === "step") history.back();
  else go({ item: "" });
}

function start() {
  const counts = new Map();
  for (const [tag, , isGiven] of data.items.flatMap((item) => item.tags)) counts.set(tag, (counts.get(tag) ?? 0) + isGiven);
  const nUntagged = data.items.filter((item) => !hasTag(item)).length;
  $("tag").append(new Option("All", ""), ...byName(counts.keys()).map((tag) => new Option(`${data.tags[tag]} (${counts.get(tag)})`, tag)));
  if (nUntagged) $("tag").add(new Option(`No tag (${nUntagged})`, "none"));
  $("tagging").hidden = !counts.size;
  $("tag").onchange = () => ($("tag").value === "none" ? go({ tag: "", untagged: 1, page: "" }, true)
    : chooseTag($("tag").value === "" ? null : Number($("tag").value)));
  $("find").oninput = () => go({ find: $("find").value, page: "" });
  $("filters").onsubmit = (event) => event.preventDefault();
  onPress("earlier", () => go({ page: pageNumber() - 1 }, true));
  onPress("later", () => go({ page: pageNumber() + 1 }, true));
  onPress("previous", () => go({ item: shown[openPosition() - 1].id }));
  onPress("next", () => go({ item: shown[openPosition() + 1].id }));
  onPress("close", closeLarge);
  $("viewer").onkeydown = (event) => {
    const id = { ArrowLeft: "previous", ArrowRight: "next", Escape: "close" }[event.key];
    if (!id || event.altKey || (event.repeat && id === "close")) return;
    event.preventDefault();
    $(id).click();
  };
  addEventListener("popstate", draw);
  draw();
}

start();
