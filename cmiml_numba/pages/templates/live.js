// The store of the live window. The server has the questions and the views, and its catalogue the answers.
const POLL = 700; // milliseconds

async function call(name, sent = null, isLasting = false) {
  const response = await fetch(name, { method: "POST", body: JSON.stringify(sent), keepalive: isLasting });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { isRefusal: response.status < 500 });
  return answer;
}

function complain(error) {
  $("problem").textContent = error instanceof TypeError ? "cmiml review is not running. Start it again." : error.message;
}

class LiveStore extends Decisions {
  constructor() {
    super();
    this.outbox = []; // [key, decision] pairs that the catalogue does not have yet
    this.queue = Promise.resolve(); // so that a round is never older than the answers that were sent before it
    this.views = new Map();
    this.round = null;
  }

  // The catalogue knows nothing of skips and marks.
  belongsInBrowser(decision) {
    return decision.present === null || decision.isMark;
  }

  set(changes) {
    const isNews = ([key, decision]) => (decision?.present ?? null) !== (this.get(key)?.present ?? null);
    this.outbox.push(...changes.filter(isNews));
    super.set(changes);
    this.inTurn(() => this.send());
  }

  inTurn(task) {
    const result = this.queue.then(task);
    this.queue = result.catch(complain).then(() => this.draw());
    return result;
  }

  async send() {
    const sent = this.outbox.slice(0, 200);
    if (!sent.length) return;
    const rows = sent.map(([key, decision]) => {
      const [id, label] = JSON.parse(key);
      return { id, label, given: decision?.given ?? null, present: decision?.present ?? null };
    });
    try {
      await call("answer", rows, JSON.stringify(rows).length < 20000);
    } catch (error) {
      // An answer about an item that is gone must not hold up the later ones. Any other is tried again.
      if (!error.message.startsWith("there is no ")) throw error;
      for (const row of rows) await call("answer", [row]).catch(complain);
    }
    this.outbox.splice(0, sent.length);
    await this.send();
  }

  async refresh() {
    await this.send();
    const { round, asked, counts, earlier } = await call("round");
    this.restore(earlier, (key, present) => (this.earlier.get(key)?.present ?? null) === present);
    super.set(this.outbox);
    Object.assign(this, { round, counts });
    this.views.clear();
    return asked;
  }

  async start(open) {
    addEventListener("beforeunload", (event) => this.outbox.length && event.preventDefault());
    startFinding();
    startWriting();
    open(await this.inTurn(() => this.refresh()));
    for (let hadProblem = false; ; await new Promise((resolve) => { setTimeout(resolve, POLL); })) {
      try {
        const status = await call("status");
        if (this.outbox.length) await this.inTurn(() => this.send());
        if (status.round !== this.round) offerRound(await this.inTurn(() => this.refresh()));
        if (status.problem || hadProblem) $("problem").textContent = status.problem;
        hadProblem = Boolean(status.problem);
        this.isBusy = Boolean(status.activity);
        drawActivity(status.activity);
        drawAdvice();
      } catch (error) {
        complain(error);
        hadProblem = true;
      }
    }
  }

  // A photo is drawn at once, and again when its outlines are there.
  async view(id, labels, isLarge, draw, words = "") {
    const isPhoto = data.kind === "photo";
    let isDrawn = false;
    if (isPhoto && isLarge && labels.length) this.fetched(id, [], true, "").then((view) => isDrawn || draw({ ...view, isEarly: true }), () => {});
    try {
      draw(await this.fetched(id, isPhoto && !isLarge ? [] : labels, isLarge, isPhoto ? "" : words));
      isDrawn = true;
    } catch (error) {
      complain(error);
    }
  }

  fetched(id, labels, isLarge, words) {
    const sent = { id, labels, isLarge, words }, key = JSON.stringify(sent);
    if (!this.views.has(key)) {
      this.views.set(key, call("view", sent).then((view) => {
        const byTag = (byIndex) => byIndex && Object.fromEntries(Object.entries(byIndex).map(([k, value]) => [tagOf(view.names[k]), value]));
        return { ...view, places: byTag(view.places), chances: byTag(view.chances), answers: byTag(view.answers ?? {}), heat: byTag(view.heat) };
      }));
      this.views.get(key).catch(() => this.views.delete(key));
    }
    return this.views.get(key);
  }

  // About one passage or patch. With null, an earlier answer is taken back.
  answerInstance(id, label, position, present) {
    return this.inTurn(async () => {
      await call("evidence", { id, label, position, present });
      this.views.clear();
    });
  }

  draw() {
    $("unsaved").textContent = this.outbox.length && $("problem").textContent ? `${this.outbox.length} not saved` : "";
  }

  async save() {
    download(`\ufeff${await this.inTurn(() => call("export"))}`);
    say("The answers are in your downloads, as decisions.csv.");
  }

  async load(file) {
    const count = await call("load", { text: await textOf(file) });
    offerRound(await this.inTurn(() => this.refresh()));
    say(`Decisions loaded: ${count}`);
  }
}

function drawActivity(activity) {
  const { what, stage, done, total } = activity ?? {};
  const counts = total ? ` ${done} of ${total}` : "";
  const whole = stage && stage[0] < stage[1] ? `, for the first ${stage[0]} of ${counted(stage[1], data.kind)}` : "";
  const text = !activity ? "" : what === "reading" ? "Reading the tags…" : what === "learning" ? "Learning…"
    : `${what[0].toUpperCase()}${what.slice(1)}${counts}${whole}…`;
  setText($("activity"), text);
}

const store = new LiveStore();
