// The address holds the whole view: #/NAMESPACE/NAME?state=error&q=words

export function route() {
  const [path, ...rest] = location.hash.replace(/^#\/?/, "").split("?");
  const query = new URLSearchParams(rest.join("?"));
  const id = /^[-a-z0-9]+\/[a-z0-9][-.a-z0-9]*$/.test(path) ? path : "";
  return { id, state: query.get("state") ?? "", q: query.get("q") ?? "" };
}

export function go(change, { replace = false } = {}) {
  const { id, ...filters } = { ...route(), ...change };
  const query = new URLSearchParams(Object.entries(filters).filter(([, value]) => value)).toString();
  history[replace ? "replaceState" : "pushState"](null, "", `#/${id}${query && `?${query}`}`);
  dispatchEvent(new Event("hashchange"));
}

// A plain click on a link to a Source keeps the filters.
addEventListener("click", (event) => {
  const target = event.target.closest("a[href^='#/']");
  if (!target || event.metaKey || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  go({ id: target.getAttribute("href").slice(2) });
});
