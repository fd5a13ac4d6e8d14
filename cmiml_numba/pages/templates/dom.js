// Making elements. Users' names only ever become text.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);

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
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function percent(probability) {
  const rounded = Math.round(100 * probability);
  return `${rounded < 1 ? "under 1" : rounded > 99 ? "over 99" : rounded}%`;
}

function setIdle(idleById) {
  for (const [id, isIdle] of Object.entries(idleById)) $(id).setAttribute("aria-disabled", isIdle);
}

// Runs the action unless the button is idle. The second click of a double click would act on something that
// nobody has seen yet, but a finger that taps twice means it.
function onPress(id, action, { once = false } = {}) {
  let isMouse = false;
  $(id).addEventListener("pointerdown", (event) => { isMouse = event.pointerType === "mouse"; });
  $(id).addEventListener("keydown", (event) => once && event.repeat && event.key === "Enter" && event.preventDefault());
  $(id).addEventListener("click", (event) => {
    if ($(id).getAttribute("aria-disabled") !== "true" && !(once && isMouse && event.detail > 1)) action();
  });
}

// The tags' indices, in the order of their names.
function byName(tags) {
  const collator = new Intl.Collator();
  return [...tags].sort((a, b) => collator.compare(data.tags[a], data.tags[b]));
}

// Only a real change costs the browser a new layout.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Chooses that option of a list, or its first if it has no such option.
function setChoice(id, value) {
  $(id).selectedIndex = Math.max(0, [...$(id).options].findIndex((option) => option.value === value));
}
