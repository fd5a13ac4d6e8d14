// The store of a page that opens from disk. The page holds its questions and views, and decisions.csv the answers.
class DiskStore extends Decisions {
  constructor() {
    super();
    this.views = new Map(data.views);
    this.fingerprints = new Map(data.fingerprints);
    this.fileName = `cmiml-file:${data.collection}:${data.round}`;
    // What the last file says of each cell: the one that was saved here, or else the one that this round was given.
    this.inFile = new Map(data.earlier.map(({ id, label, present }) => [cellKey(id, label), present]));
    this.refresh();
  }

  refresh() {
    // The file that this round was given may have been edited since, so it counts for more.
    this.restore(data.earlier, (key, present, round) => round === data.round || (present !== null && !this.earlier.has(key)));
    const saved = this.withStorage((storage) => storage.getItem(this.fileName));
    if (saved) this.inFile = new Map(JSON.parse(saved));
  }

  belongsInBrowser() {
    return true;
  }

  start(open) {
    addEventListener("storage", () => { if (this.isKept) { this.refresh(); redraw(); } });
    addEventListener("beforeunload", (event) => !this.isKept && this.unsaved().length && event.preventDefault());
    open(data.asked);
  }

  view(id, labels, isLarge, draw) {
    draw(this.views.get(id));
  }

  // The cells on which the page and the last file differ.
  unsaved() {
    const keys = new Set([...this.cells.keys(), ...this.inFile.keys()]);
    return [...keys].filter((key) => (this.get(key)?.present ?? null) !== (this.inFile.get(key) ?? null));
  }

  draw() {
    const unsaved = this.unsaved().length;
    $("unsaved").textContent = unsaved ? `${unsaved} not saved` : "";
    $("save").classList.toggle("due", unsaved > 0);
    if (!this.isKept) $("problem").textContent ||= "This browser cannot keep the decisions. Save them before you leave.";
  }

  save() {
    if (!this.all().length && !this.unsaved().length) return say("There is no decision to save yet.");
    download(decisionsAsCsv(this.all(), this.fingerprints));
    this.inFile = new Map([...this.cells].map(([key, { present }]) => [key, present]));
    // An older record must not outlive a failure to store this one.
    this.withStorage((storage) => {
      storage.removeItem(this.fileName);
      storage.setItem(this.fileName, JSON.stringify([...this.inFile]));
    });
    say(`Decisions sent to your downloads as decisions.csv: ${this.all().length}`);
    this.draw();
  }

  async load(file) {
    const cells = this.checked(decisionsInCsv(await textOf(file)));
    const stale = [...questions, ...suggestedCells()].filter(({ key, given }) => given !== null && cells.get(key)?.given === !given);
    for (const { key } of stale) cells.delete(key);
    const overruled = [...cells].filter(([key, { present }]) => this.get(key)?.present === !present);
    change([...cells]);
    say(`Decisions loaded: ${cells.size}`, overruled.length ? `; answers that they changed: ${overruled.length}` : "");
    if (!stale.length) return;
    $("problem").textContent = `Left out, as the tags have changed since ${file.name} was saved: `
      + `${counted(new Set(stale.map(({ key }) => key)).size, "decision")}, such as “${stale[0].label}” on ${stale[0].id}.`;
  }

  // A file's rows by cell, with the collection's spelling of each name. Any fault refuses them all.
  checked(rows) {
    const idOf = finder(data.ids, (id) => id.trim().normalize().replaceAll("\\", "/"));
    const tags = new Set([...data.tags, ...data.earlier.map((decision) => decision.label)]);
    const tagOf = finder([...tags], (tag) => tag.trim().split(/\s+/).join(" ").normalize().toLowerCase());
    const byPicture = new Map();
    for (const [id, fingerprint] of this.fingerprints) {
      for (const form of new Set([fingerprint, fingerprint.split("-")[0]])) byPicture.set(form, [...byPicture.get(form) ?? [], id]);
    }
    // A tag that was removed from all its bags is no longer in a corrected list.
    const gone = new Set(rows.filter((row) => row.given && !row.present).map((row) => row.label));
    const found = new Map();
    for (const { fingerprint, line, ...row } of rows) {
      const alike = byPicture.get(fingerprint) ?? [], named = idOf(row.id);
      const id = !fingerprint || alike.includes(named) ? named : alike.length === 1 ? alike[0] : null;
      const label = tagOf(row.label) ?? (!row.present && gone.has(row.label) ? row.label : null);
      // The page knows only its own items' fingerprints. It passes the others on, for cmiml to place.
      if (fingerprint && (id === null || label === null)) {
        found.set(JSON.stringify([row.id, row.label, fingerprint]), { ...row, fingerprint });
        continue;
      }
      if (id === null) throw new Error(`line ${line}: there is no ${data.kind} “${row.id}” here`);
      if (label === null) throw new Error(`line ${line}: there is no tag “${row.label}” here`);
      const first = found.get(cellKey(id, label)) ?? { ...row, id, label, line };
      if (first.present !== row.present) {
        throw new Error(`lines ${first.line} and ${line} disagree on whether “${id}” has the tag “${label}”`);
      }
      found.set(cellKey(id, label), first);
    }
    return found;
  }
}

// Finds a name as it is spelt, or else the only one that is like it, or else null.
function finder(names, loosely) {
  const exact = new Set(names), alike = new Map();
  for (const name of names) alike.set(loosely(name), alike.has(loosely(name)) ? null : name);
  return (name) => (exact.has(name) ? name : alike.get(loosely(name)) ?? null);
}

const store = new DiskStore();
