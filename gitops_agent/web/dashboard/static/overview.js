// What shows while no Source is open: how things stand, and how the Sources relate.
import { byId, card, count, el, show } from "./dom.js";
import { sources } from "./feed.js";
import { graph, LEGEND } from "./graph.js";
import { components } from "./relations.js";

function headline() {
  const number = (group) => [...sources.values()].filter((row) => row.group === group).length;
  const are = (group) => `${count(number(group), "Source")} ${number(group) === 1 ? "is" : "are"}`;
  if (!sources.size) return "There are no Sources";
  if (number("error")) return `${are("error")} failing`;
  if (number("attention")) return `${are("attention")} waiting for a person`;
  return number("processing") ? `${are("processing")} in progress` : `${are("ready")} ready`;
}

function advice(rows, groups, left) {
  if (!sources.size) return ["Add one with ", el("code", {}, "agent sync --once -f FILE"), "."];
  if (!rows.length) return "No Source matches the filter.";
  if (!groups.length) return "None of the listed Sources has a dependency, a parent or a child. Open one to see more.";
  return `In the graph, ${LEGEND}.${left ? ` Problems come first: filter the list to see the other ${left}.` : ""}`;
}

export function drawOverview(rows) {
  const { groups, left } = components(rows);
  show(byId("overview"),
    el("div", {}, el("h1", {}, headline()), el("p", { class: "message dim" }, advice(rows, groups, left))),
    groups.map((ids) => card(count(ids.length, "Source"), "", el("div", { class: "scroll" }, graph(ids)))));
}
