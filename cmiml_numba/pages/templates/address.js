// What the page shows lives in its address, so that a reload, the Back button and a link all find it again.

const address = {
  get: (name) => new URLSearchParams(location.hash.slice(1)).get(name) ?? "",

  // An empty value leaves the address. With isStep, Back returns to what was shown before.
  set(changes, isStep = false) {
    const values = new URLSearchParams(location.hash.slice(1));
    for (const [name, value] of Object.entries(changes)) {
      if (value === "") values.delete(name);
      else values.set(name, value);
    }
    history[isStep ? "pushState" : "replaceState"](isStep ? "step" : history.state, "", `#${values}`);
  },
};
