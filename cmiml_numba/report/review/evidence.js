// Drawing a question's photo, document or bag, and the sure examples of its tag. Names only ever become text.

function element(name, attributes, ...children) {
  const isSvg = name === "svg" || name === "path";
  const made = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

// A name in any script and direction, which must not reorder the words around it.
const named = (text) => element("bdi", {}, text);
const note = (...children) => element("span", { class: "note" }, ...children);
const SHORT_DOCUMENT = 12; // passages

const DRAWINGS = {
  photo: {
    subject({ id, place }, { picture, original, ratio }) {
      const lines = ["under", "over"].map((kind) => element("path", { class: kind, d: place }));
      const outline = element("svg", { viewBox: "0 0 1000 1000", preserveAspectRatio: "none", "aria-hidden": true }, ...lines);
      const photo = element("div", { class: "photo" }, element("img", { src: picture, alt: id }), outline);
      return [element("figure", {},
        element("div", { class: "stage", style: `--ratio: ${ratio}` }, photo),
        element("figcaption", {},
          element("a", { href: original || picture, target: "_blank", title: "Open the original" }, named(id)),
          place ? " · The outline is the likeliest place for the tag." : " · No place looks like the tag."))];
    },
    example: (id, picture) => [
      element("a", { href: picture, target: "_blank" }, element("img", { src: picture, alt: id, title: id })),
    ],
  },

  document: {
    subject({ id, place }, { passages, size }) {
      function text(positions) {
        const parts = positions.flatMap((position, k) => [
          position === (positions[k - 1] ?? -1) + 1 ? " " : " […] ",
          element(place.includes(position) ? "mark" : "span", {}, passages[position]),
        ]);
        return element("p", { class: "text", dir: "auto" }, ...parts, positions.at(-1) < size - 1 ? " […]" : "");
      }
      const all = Object.keys(passages).map(Number);
      const hint = place.length ? " · The likeliest passages for the tag are marked." : " · No passage reads like the tag.";
      const title = element("p", { class: "note" }, "Document ", named(id), hint);
      if (size <= SHORT_DOCUMENT || !place.length) return [title, text(all)];
      const whole = element("summary", {}, `${all.length < size ? "The start of the" : "The whole"} document (${size} passages)`);
      return [title, text(all.filter((position) => place.includes(position))), element("details", {}, whole, text(all))];
    },
    example: (id, passage) => [element("p", { dir: "auto" }, passage), note(named(id))],
  },
};

// For slides and plain bags, which cannot be shown.
const byInstances = (noun) => ({
  subject: ({ id, place }, { size }) => [
    element("p", { class: "text" }, `${noun[0].toUpperCase()}${noun.slice(1)} `, element("strong", {}, named(id))),
    element("p", {}, place.length
      ? `The likeliest of its ${size} instances for the tag, counted from 0: ${place.join(", ")}.`
      : `None of its ${size} instances looks like the tag.`),
  ],
  example: (id) => [named(id)],
});
