// Drawing one item from its view, which pages/gallery.py describes. Each layer is { tag, colour }: a tag to show on it.

// For one item's tags, in order. No two are alike, and all are light enough for text on top.
const COLOURS = ["#ffe14d", "#4dd8ff", "#ff7ad9", "#7dff6b", "#ff9a3d", "#b9a0ff", "#ff6b6b", "#e8e8e8"];
const layersOf = (tags) => tags.map((tag, k) => ({ tag, colour: COLOURS[k % COLOURS.length] }));
const SHORT_DOCUMENT = 12; // passages

function drawing(id, view, layers, isLarge) {
  const placed = layers.filter(({ tag }) => view.places[tag]?.length);
  if (view.picture) return picture(id, view, view.picture, placed);
  if (view.passages) return passages(view, placed, isLarge);
  const heated = layers.find(({ tag }) => view.heat?.[tag]);
  if (heated) return picture(id, view, view.heat[heated.tag], placed.filter((layer) => layer === heated));
  return instances(view, view.heat ? [] : placed);
}

function picture(id, view, source, layers) {
  const lines = layers.flatMap(({ tag, colour }) => ["under", "over"].map((kind) =>
    element("path", { class: kind, d: view.places[tag], style: `--tag: ${colour}`, "data-tag": tag })));
  const outlines = element("svg", { viewBox: "0 0 1000 1000", preserveAspectRatio: "none", "aria-hidden": true }, ...lines);
  const image = element("img", { src: source, alt: id });
  image.onerror = () => {
    if (location.protocol === "file:") $("problem").textContent = "Some pictures cannot be shown. Keep this page beside its folder “pictures”.";
  };
  return element("div", { class: view.heat ? "stage heat" : "stage", style: `--ratio: ${view.ratio}` },
    element("div", { class: "picture" }, image, outlines));
}

function passages(view, layers, isLarge) {
  function passage(position) {
    const own = layers.filter(({ tag }) => view.places[tag].includes(position));
    if (!own.length) return view.passages[position];
    // A passage with two tags gets a stripe for each.
    const stripes = own.map(({ colour }, k) => `${colour}99 ${100 * k / own.length}% ${100 * (k + 1) / own.length}%`);
    const title = own.map(({ tag }) => data.tags[tag]).join(", ");
    return element("mark", { style: `--marks: linear-gradient(${stripes})`, title }, view.passages[position]);
  }
  function text(positions) {
    const parts = positions.flatMap((position, k) =>
      [position === (positions[k - 1] ?? -1) + 1 ? " " : " […] ", passage(position)]);
    return element("p", { class: "text", dir: "auto" }, ...parts, positions.at(-1) < view.size - 1 ? " […]" : "");
  }
  const all = Object.keys(view.passages).map(Number);
  const marked = all.filter((position) => layers.some(({ tag }) => view.places[tag].includes(position)));
  if (!isLarge) return text(marked.length ? marked : all.slice(0, 2));
  if (view.size <= SHORT_DOCUMENT || !marked.length) return text(all);
  const whole = `${all.length < view.size ? "The start of the" : "The whole"} document (${view.size} passages)`;
  return element("div", {}, text(marked), element("details", {}, element("summary", {}, whole), text(all)));
}

// For an item that cannot be shown.
function instances(view, layers) {
  const lines = layers.map(({ tag }) =>
    element("p", {}, "Likeliest for “", named(data.tags[tag]), `”, counted from 0: ${view.places[tag].join(", ")}.`));
  return element("div", { class: "text" }, element("p", { class: "note" }, counted(view.size, "instance")), ...lines);
}

// The item's name, with a link to its own file or table where there is one, and what its drawing means.
function caption(id, view, hint) {
  const name = view.link ? element("a", { href: view.link, target: "_blank" }, named(id)) : named(id);
  const scale = view.heat ? [" · A patch's probability: 0 ", element("span", { class: "scale" }), " 1. A ring marks a small focus."] : [];
  return element("figcaption", {}, name, hint && ` · ${hint}`, ...scale);
}
