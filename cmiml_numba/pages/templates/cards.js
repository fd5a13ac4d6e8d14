// One item of the gallery: its drawing, its name, and its tags with their probabilities.
// An item's tags are [tag, probability or null, whether the item has it].

const hasTag = (item) => item.tags.some(([, , isGiven]) => isGiven);

// chosen is the only tag to draw, or null for all that the item has. choose is called with a tag or null.
function card(item, chosen, choose, link) {
  const mapped = item.tags.filter(([tag]) => tag in item.view.places), isFound = "score" in item;
  const layers = layersOf(mapped.map(([tag]) => tag));
  const given = layers.filter((_, k) => mapped[k][2] || item.view.heat || isFound);
  const drawn = element(link ? "a" : "div", link ? { class: "drawn", href: link } : { class: "drawn" });
  function draw(only) {
    // A class such as "normal" has no map of its own, so the others' show why it was given.
    const shown = only === null || (item.view.heat && !item.view.heat[only]) ? given : layers.filter(({ tag }) => tag === only);
    drawn.replaceChildren(drawing(item.id, item.view, shown, !link));
  }
  // The words of a search are no tag.
  const chips = item.tags.filter(([, probability]) => !isFound || probability !== null).map(([tag, probability, isGiven]) => {
    const colour = layers.find((layer) => layer.tag === tag)?.colour;
    const chip = element("button", { type: "button", class: isGiven ? "given" : "", "aria-pressed": tag === chosen },
      named(data.tags[tag]), probability === null ? "" : ` ${percent(probability)}`);
    if (colour && !item.view.heat) chip.style.setProperty("--tag", colour);
    chip.onmouseenter = chip.onfocus = () => draw(colour ? tag : chosen);
    chip.onmouseleave = chip.onblur = () => draw(chosen);
    chip.onclick = () => choose(tag === chosen ? null : tag);
    return chip;
  });
  const verdict = isFound ? [note(`Score ${item.score.toFixed(2)}`)] : hasTag(item) ? [] : [element("strong", {}, "No tag")];
  draw(chosen);
  return element("figure", { class: "card" }, drawn,
    link ? element("figcaption", {}, named(item.id)) : caption(item.id, item.view, isFound ? ["For more like it, search again with ", element("code", {}, "--like ", named(item.id))] : ""),
    element("div", { class: "chips" }, ...verdict, ...chips));
}
