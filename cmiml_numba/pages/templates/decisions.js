// A collection's decisions: those of earlier rounds, which the page holds, and those in the browser's storage.
// One is { id, label, given, present }, where present is null for a question that was skipped.

const cellKey = (id, label) => JSON.stringify([id, label]);

class Decisions {
  constructor(data) {
    this.data = data;
    this.prefix = `cmiml:${data.collection}:`;
    this.earlier = new Map(data.earlier.map((decision) => [cellKey(decision.id, decision.label), decision]));
    this.cells = new Map(this.earlier);
    this.isKept = true; // whether the browser has stored every change
    this.fileName = `cmiml-file:${data.collection}:${data.round}`;
    // What the last file says of each cell: the one that was saved here, or else the one that this round was given.
    this.inFile = new Map(data.earlier.map(({ id, label, present }) => [cellKey(id, label), present]));
    this.restore();
  }

  // Each cell is an item of its own, so that two tabs never overwrite each other's work.
  restore() {
    this.withStorage((storage) => {
      this.cells = new Map(this.earlier);
      if (storage.getItem(this.fileName)) this.inFile = new Map(JSON.parse(storage.getItem(this.fileName)));
      for (const [name, value] of Object.entries(storage)) {
        if (!name.startsWith(this.prefix)) continue;
        const key = name.slice(this.prefix.length), [id, label] = JSON.parse(key);
        const [given, present, round] = JSON.parse(value);
        // The file that this round was given may have been edited since, so it counts for more.
        if (round !== this.data.round && (present === null || this.earlier.has(key))) continue;
        this.cells.set(key, { id, label, given, present });
      }
    });
  }

  get(key) {
    return this.cells.get(key);
  }

  // Without a decision, the question is open again.
  set(key, decision) {
    if (decision) this.cells.set(key, decision);
    else this.cells.delete(key);
    this.withStorage((storage) => {
      if (!decision) return storage.removeItem(this.prefix + key);
      storage.setItem(this.prefix + key, JSON.stringify([decision.given, decision.present, this.data.round]));
    });
  }

  all() {
    return [...this.cells.values()].filter((decision) => decision.present !== null);
  }

  // The cells on which the page and the last file differ.
  unsaved() {
    const keys = new Set([...this.cells.keys(), ...this.inFile.keys()]);
    return [...keys].filter((key) => (this.get(key)?.present ?? null) !== (this.inFile.get(key) ?? null));
  }

  markSaved() {
    this.inFile = new Map(this.all().map(({ id, label, present }) => [cellKey(id, label), present]));
    // An older record must not outlive a failure to store this one.
    this.withStorage((storage) => {
      storage.removeItem(this.fileName);
      storage.setItem(this.fileName, JSON.stringify([...this.inFile]));
    });
  }

  // A file's rows by cell, with the collection's spelling of each name. Any fault refuses them all.
  checked(rows) {
    const idOf = finder(this.data.ids, (id) => id.trim().normalize().replaceAll("\\", "/"));
    const tags = new Set([...this.data.tags, ...this.data.earlier.map((decision) => decision.label)]);
    const tagOf = finder([...tags], (tag) => tag.trim().split(/\s+/).join(" ").normalize().toLowerCase());
    // A tag that was removed from all its bags is no longer in a corrected list.
    const gone = new Set(rows.filter((row) => row.given && !row.present).map((row) => row.label));
    const found = new Map();
    for (const row of rows) {
      const id = idOf(row.id), label = tagOf(row.label) ?? (!row.present && gone.has(row.label) ? row.label : null);
      if (id === null) throw new Error(`line ${row.line}: there is no ${this.data.kind} “${row.id}” here`);
      if (label === null) throw new Error(`line ${row.line}: there is no tag “${row.label}” here`);
      const first = found.get(cellKey(id, label)) ?? { ...row, id, label };
      if (first.present !== row.present) {
        throw new Error(`lines ${first.line} and ${row.line} disagree on whether “${id}” has the tag “${label}”`);
      }
      found.set(cellKey(id, label), first);
    }
    return found;
  }

  withStorage(use) {
    try {
      use(localStorage);
    } catch {
      this.isKept = false; // The storage is full, or is switched off.
    }
  }
}

// Finds a name as it is spelt, or else the only one that is like it, or else null.
function finder(names, loosely) {
  const exact = new Set(names), alike = new Map();
  for (const name of names) alike.set(loosely(name), alike.has(loosely(name)) ? null : name);
  return (name) => (exact.has(name) ? name : alike.get(loosely(name)) ?? null);
}
