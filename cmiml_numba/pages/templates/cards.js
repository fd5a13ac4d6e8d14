// One item of the gallery: its drawing, its name, and its tags with their probabilities.
// An item's tags are [tag, probability or null, whether the item has it].

const hasTag = (item) => item.tags.some(([, , isGiven]) => isGiven);

// chosen is the only tag to draw, or null for all that the item has. choose is called with a tag or null.
function card(item, chosen, choose, link) {
  const mapped = item.tags.filter(([tag]) => tag in item.view.places);
  const layers = layersOf(mapped.map(([tag]) => tag));
  const given = layers.filter((_, k) => mapped[k][2] || item.view.heat);
  const drawn = element(link ? "a" : "div", link ? { class: "drawn", href: link } : { class: "drawn" });
  function draw(only) {
    const shown = only === null ? given : layers.filter(({ tag }) => tag === only);
    drawn.replaceChildren(drawing(item.id, item.view, shown, !link));
  }
  const chips = item.tags.map(([tag, probability, isGiven]) => {
    const colour = layers.find((layer) => layer.tag === tag)?.colour;
    const chip = element("button", { type: "button", class: isGiven ? "given" : "", "aria-pressed": tag === chosen },
      named(data.tags[tag]), probability === null ? "" : ` ${percent(probability)}`);
    if (colour && !item.view.heat) chip.style.setProperty("--tag", colour);
    chip.onmouseenter = chip.onfocus = () => draw(colour ? tag : chosen);
    chip.onmouseleave = chip.onblur = () => draw(chosen);
    chip.onclick = () => choose(tag === chosen ? null : tag);
    return chip;
  });
  const verdict = "score" in item ? [note(`Score ${item.score.toFixed(2)}`)] : hasTag(item) ? [] : [element("strong", {}, "No tag")];
  draw(chosen);
  return element("figure", { class: "card" }, drawn,
    link ? element("figcaption", {}, named(item.id)) : caption(item.id, item.view, ""),
    element("div", { class: "chips" }, ...verdict, ...chips));
}
