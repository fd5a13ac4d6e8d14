// Drawing one item from its view, which pages/gallery.py describes. Each layer is { tag, colour }: a tag to show on it.

// A tag has one colour throughout a page. All are light enough for text on top.
const COLOURS = ["#ffe14d", "#4dd8ff", "#ff7ad9", "#7dff6b", "#ff9a3d", "#b9a0ff", "#ff6b6b", "#5cf2c8"];
const GOLDEN_ANGLE = 137.5; // degrees; it keeps further hues apart
const colourOf = (tag) => COLOURS[tag] ?? `hsl(${GOLDEN_ANGLE * tag % 360} 75% ${[60, 72, 84][tag % 3]}%)`;
const layersOf = (tags) => tags.map((tag) => ({ tag, colour: colourOf(tag) }));
const chanceOf = (view, tag, position) => view.chances?.[tag]?.[view.places[tag].indexOf(position)];
const END_OF_MATCHES = ["Nothing is a good match. These are only the nearest.", "The good matches end here. These are only the next nearest."];
const divider = (...children) => element("h2", { class: "divider" }, ...children);
const SHORT_DOCUMENT = 12; // passages

function drawing(id, view, layers, isLarge) {
  const placed = layers.filter(({ tag }) => view.places[tag]?.length);
  if (view.picture) return picture(id, view, view.picture, placed);
  if (view.passages) return passages(view, layers, isLarge);
  const heated = layers.find(({ tag }) => view.heat?.[tag]);
  if (heated) {
    const stage = picture(id, view, view.heat[heated.tag], placed.filter((layer) => layer === heated));
    stage.append(element("div", { class: "legend" }, "0 ", element("span", { class: "scale" }), " 1: probability of “", named(data.tags[heated.tag]), "”"));
    return stage;
  }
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
  const answerOf = (tag, position) => view.answers?.[tag]?.[position];
  const layersAt = (position) => layers.filter(({ tag }) => answerOf(tag, position) ?? view.places[tag]?.includes(position));
  function passage(position) {
    const marking = layersAt(position), denied = layers.filter(({ tag }) => answerOf(tag, position) === false);
    const state = ({ tag }) => ({ true: "✓ yes", false: "✕ no" }[answerOf(tag, position)]
      ?? (chanceOf(view, tag, position) === undefined ? "" : percent(chanceOf(view, tag, position))));
    const title = [...marking, ...denied].map((layer) => [data.tags[layer.tag], state(layer)].filter(Boolean).join(": ")).join(", ");
    const said = { "data-position": position, "data-chance": [...marking, ...denied].map(state).filter(Boolean).join(", "), title };
    // A passage with two tags gets a stripe for each.
    const stripes = marking.map(({ colour }, k) => `color-mix(in srgb, ${colour} 60%, transparent) ${100 * k / marking.length}% ${100 * (k + 1) / marking.length}%`);
    return marking.length ? element("mark", { ...said, style: `--marks: linear-gradient(${stripes})` }, view.passages[position])
      : element("span", { ...said, class: denied.length ? "denied" : "" }, view.passages[position]);
  }
  function text(positions) {
    const parts = positions.flatMap((position, k) =>
      [position === (positions[k - 1] ?? -1) + 1 ? " " : " […] ", passage(position)]);
    return element("p", { class: "text", dir: "auto" }, ...parts, positions.at(-1) < view.size - 1 ? " […]" : "");
  }
  const all = Object.keys(view.passages).map(Number);
  const marked = all.filter((position) => layersAt(position).length);
  if (!isLarge) return text(marked.length ? marked : all.slice(0, 2));
  if (view.size <= SHORT_DOCUMENT || view.isWhole || !marked.length) return text(all);
  const whole = `${all.length < view.size ? "The start of the" : "The whole"} document (${view.size} passages)`;
  return element("div", {}, text(marked), element("details", {}, element("summary", {}, whole), text(all)));
}

// For an item that cannot be shown.
function instances(view, layers) {
  const places = (tag) => view.places[tag].map((position) => `${position} (${percent(chanceOf(view, tag, position))})`).join(", ");
  const lines = layers.map(({ tag }) =>
    element("p", {}, "Likeliest for “", named(data.tags[tag]), `”, counted from 0: ${places(tag)}.`));
  return element("div", { class: "text" }, element("p", { class: "note" }, data.kind === "slide" ? `${view.size} patches` : counted(view.size, "instance")), ...lines);
}

// The item's name, with a link to its own file or table where there is one, and what its drawing means.
function caption(id, view, hint) {
  const name = view.link ? element("a", { href: view.link, target: "_blank" }, named(id)) : named(id);
  const scale = view.heat && Object.values(view.places).some(Boolean) ? [" · A ring marks a small focus."] : [];
  return element("figcaption", {}, name, ...(hint ? [" · "].concat(hint) : []), ...scale);
}
