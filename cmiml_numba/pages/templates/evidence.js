// Answers about single passages and patches, in the live window. A click goes from none to yes, to no, and back.
const NEXT_ANSWER = { undefined: true, true: false, false: null };

// The patches' places are counted from the picture's top left corner.
const extentOf = ({ patches, side }) => [0, 1].map((axis) => patches.reduce((most, patch) => Math.max(most, patch[axis]), 0) + side);

function patchAt(view, event) {
  const box = event.target.closest(".picture")?.getBoundingClientRect();
  if (!box) return -1;
  const [width, height] = extentOf(view);
  const x = width * (event.clientX - box.left) / box.width, y = height * (event.clientY - box.top) / box.height;
  return view.patches.findIndex(([left, top]) => x >= left && x < left + view.side && y >= top && y < top + view.side);
}

// A frame around each yes, and a cross on each no.
function answeredPatches(view, answers) {
  const [across, down] = extentOf(view).map((length) => 1000 / length), [w, h] = [across * view.side, down * view.side];
  return [["yes", true, `h${w}v${h}h${-w}z`], ["no", false, `l${w},${h}m0,${-h}l${-w},${h}`]].map(([kind, present, shape]) => {
    const corners = Object.keys(answers).filter((position) => answers[position] === present).map((position) => view.patches[position]);
    return element("path", { class: kind, d: corners.map(([x, y]) => `M${x * across},${y * down}${shape}`).join("") });
  });
}

// The item's drawing for one tag, and its caption.
function answerable(id, view, label) {
  const tag = tagOf(label), answers = view.answers[tag] ??= {};
  const hint = ["Click a ", view.passages ? "passage" : "patch", " to say that it shows “", named(label), "”, again to say that it does not, and again to take that back.",
    view.passages ? "" : " A frame is a yes, and a cross a no."];
  function draw() {
    const drawn = drawing(id, { ...view, isWhole: true }, layersOf([tag]), true);
    drawn.classList.add("answerable");
    if (view.patches) drawn.querySelector("svg")?.append(...answeredPatches(view, answers));
    for (const passage of drawn.querySelectorAll("[data-position]")) Object.assign(passage, { tabIndex: 0, role: "button" });
    drawn.onkeydown = (event) => event.key === "Enter" && event.target.click();
    drawn.onclick = (event) => {
      const position = view.patches ? patchAt(view, event) : Number(event.target.dataset.position ?? -1);
      // Selecting words is no answer.
      if (position < 0 || (event.detail === 1 && !getSelection().isCollapsed)) return;
      const before = answers[position], present = NEXT_ANSWER[before];
      const show = (answer) => {
        if (answer === null) delete answers[position];
        else answers[position] = answer;
        current.replaceWith(current = draw());
        (current.querySelector(`[data-position="${position}"]`) ?? current.closest("[tabindex]"))?.focus({ preventScroll: true });
      };
      show(present);
      store.answerInstance(id, label, position, present).catch(() => show(before ?? null));
    };
    return drawn;
  }
  let current = draw();
  return [current, caption(id, view, hint)];
}

const canAnswer = (view, label) => Boolean(label) && Boolean(view.passages || (view.patches && view.heat?.[tagOf(label)]));
