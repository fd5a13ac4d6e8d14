// The live window's two buttons that change the user's files.
const ACTIONS = { added: "Add", removed: "Remove", confirmed: "Confirm the guess", guessed: "Guess", withdrawn: "Take back the guess" };

async function showChanges() {
  say("Looking at the files…");
  const changes = await store.inTurn(async () => { await store.send(); return call("changes"); });
  say();
  const files = changes.nFiles === 1 ? changes.files[0] : counted(changes.nFiles, "file");
  $("changes-title").replaceChildren(...(changes.nFiles ? ["This will change ", named(files)] : ["The files say what you have answered already"]));
  $("changes-summary").replaceChildren(...changes.summary.map((line) => element("p", {}, line)));
  $("changes-rows").replaceChildren(...changes.rows.map(([action, label, id]) => element("li", {}, named(id), ...(label ? [`: ${ACTIONS[action]} “`, named(label), "”"] : [": Bring its list of guesses up to date"]))));
  setIdle({ "changes-write": !changes.nFiles });
  $("changes").plan = changes.plan;
  $("changes").showModal();
}

async function changeFiles(name, sent) {
  $("changes").close();
  say((await store.inTurn(() => call(name, sent))).join(". "));
}

function startWriting() {
  onPress("write", () => showChanges().catch(complain), { once: true });
  onPress("changes-write", () => changeFiles("write", { plan: $("changes").plan }).catch(complain), { once: true });
  onPress("changes-close", () => $("changes").close());
  onPress("undo-write", () => changeFiles("undo").catch(complain), { once: true });
  $("changes").onclose = focusWork;
}
