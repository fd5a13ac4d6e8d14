// The answers as this browser holds them. One is { id, label, given, present }, where present is null for a skip.
// With isMark it is of a tile whose screen has not been accepted yet. With fingerprint it is about an item elsewhere.
const cellKey = (id, label) => JSON.stringify([id, label]);

class Decisions {
  constructor() {
    this.prefix = `cmiml:${data.collection}:`;
    this.earlier = new Map(); // those that came with the questions
    this.cells = new Map();
    this.isKept = true; // whether the browser has stored every change
  }

  // Each cell is an item of its own, so that two tabs never overwrite each other's work.
  restore(earlier, counts) {
    this.earlier = new Map(earlier.map((decision) => [cellKey(decision.id, decision.label), decision]));
    this.cells = new Map(this.earlier);
    this.withStorage((storage) => {
      for (const [name, value] of Object.entries(storage)) {
        if (!name.startsWith(this.prefix)) continue;
        const key = name.slice(this.prefix.length), [id, label, fingerprint] = JSON.parse(key);
        const [given, present, round, isMark] = JSON.parse(value);
        if (counts(key, present, round)) this.cells.set(key, { id, label, given, present, isMark, fingerprint });
      }
    });
  }

  get(key) {
    return this.cells.get(key);
  }

  // changes holds [key, decision] pairs, where no decision opens the cell again.
  set(changes) {
    for (const [key, decision] of changes) {
      if (decision) this.cells.set(key, decision);
      else this.cells.delete(key);
      this.withStorage((storage) => {
        if (!decision || !this.belongsInBrowser(decision)) return storage.removeItem(this.prefix + key);
        storage.setItem(this.prefix + key, JSON.stringify([decision.given, decision.present, data.round, decision.isMark]));
      });
    }
  }

  all() {
    return [...this.cells.values()].filter((decision) => decision.present !== null);
  }

  withStorage(use, kind = "localStorage") {
    try {
      return use(window[kind]);
    } catch {
      this.isKept &&= kind !== "localStorage"; // The storage is full, or is switched off.
    }
  }
}

function download(text) {
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: "decisions.csv" }).click();
}

async function textOf(file) {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
  } catch {
    throw new Error("it is not text in UTF-8");
  }
}
