// One item as large as the window, with the places of its tags.
let viewed = []; // each has an id, and perhaps the label that is asked about and the tile that it is in
let viewedAt = 0;

// The tag's evidence can then be corrected.
function openViewer(items, at, tag = items[at].label) {
  viewed = items;
  if ($("evidence")) {
    $("correcting").hidden = !["document", "slide"].includes(data.kind);
    $("evidence").replaceChildren(new Option("No tag", ""), ...store.counts.map(([label]) => new Option(label, label)));
    setChoice("evidence", $("correcting").hidden ? "" : tag);
    $("evidence").onchange = () => showInViewer(viewedAt);
  }
  $("viewer").showModal();
  showInViewer(at);
}

function showInViewer(at) {
  const item = viewed[viewedAt = at], { id, label, tile } = item;
  $("viewer-position").textContent = `${at + 1} of ${viewed.length}`;
  setIdle({ "viewer-previous": at === 0, "viewer-next": at === viewed.length - 1 });
  $("viewer-marks").hidden = !tile;
  if (tile) drawViewerMarks();
  $("large").replaceChildren();
  $("viewer-tags").replaceChildren();
  const corrected = $("evidence")?.value;
  const labels = [...new Set([label, corrected, ...item.tags ?? [], ...item.guesses ?? []].filter(Boolean))];
  store.view(id, labels, true, (view) => {
    if (viewed[viewedAt] !== item || corrected !== $("evidence")?.value) return;
    const isAnswerable = corrected && canAnswer(view, corrected);
    const layers = layersOf([...new Set([...labels, ...view.tags ?? [], ...view.guesses ?? []].map(tagOf))].filter((tag) => tag in view.places));
    const draw = (shownLayers) => {
      $("large").replaceChildren(drawing(id, view, shownLayers, true), caption(id, view, view.isEarly ? "Looking for its tags…" : ""));
      // A page on disk has only a small copy of a suggestion, so the photo itself takes its place if it is there.
      const image = $("large").querySelector(".stage:not(.heat) img");
      if (image && view.link) Object.assign(new Image(), { onload() { image.src = view.link; }, src: view.link });
    };
    if (isAnswerable) $("large").replaceChildren(...answerable(id, view, corrected));
    else draw(layers);
    $("viewer-tags").replaceChildren(...tagItems(id, view, label));
    if (label && !$("viewer-tags").querySelector(".asked")) $("viewer-tags").prepend(element("li", { class: "asked" }, named(label), "?"));
    for (const chip of $("viewer-tags").children) {
      const layer = layers.find(({ tag }) => data.tags[tag] === chip.querySelector("bdi")?.textContent);
      if (!layer) continue;
      chip.style.setProperty("--tag", view.heat ? "" : layer.colour);
      if (isAnswerable) continue;
      chip.onpointerenter = () => draw([layer]);
      chip.onpointerleave = () => draw(layers);
    }
  });
}

function drawViewerMarks() {
  const { present } = verdictOn(viewed[viewedAt].tile);
  $("viewer-wrong").setAttribute("aria-pressed", present === false);
  $("viewer-skip").setAttribute("aria-pressed", present === null);
}

function startViewer() {
  const mark = (present) => { if (viewed[viewedAt].tile) { markTile(viewed[viewedAt].tile, present); drawViewerMarks(); } };
  onPress("viewer-previous", () => showInViewer(viewedAt - 1));
  onPress("viewer-next", () => showInViewer(viewedAt + 1));
  onPress("viewer-wrong", () => mark(false));
  onPress("viewer-skip", () => mark(null));
  onPress("viewer-close", () => $("viewer").close());
  onKeys("viewer", { arrowleft: "viewer-previous", arrowright: "viewer-next", r: "viewer-wrong", s: "viewer-skip", v: "viewer-close" });
  $("viewer").onclose = () => (viewed[viewedAt].tile?.button ?? { focus: focusWork }).focus();
}
