// The cases, most urgent first.

import { $, count, fill, h, spoken } from "./dom.js";
import { beside, set, state, watch } from "./state.js";
import { act } from "./sync.js";

const RANK = { ok: 0, waiting: 1, refused: 2, error: 3 };
const FILTERS = {
  "": ["All cases", () => true],
  flagged: ["Any finding", ({ urgency }) => urgency > 0],
  unreviewed: ["Not reviewed", ({ status, reviews }) => status === "ok" && !reviews],
  unscored: ["Refused or unreadable", ({ status, forced }) => RANK[status] > 1 || forced],
};
const FINDING = "finding:"; // starts the filter for one finding, which goes by its key
export const STATUS = { waiting: "Waiting", refused: "Refused", error: "Unreadable" };

const byName = new Intl.Collator(undefined, { numeric: true }).compare;
const rows = new WeakMap(); // each line's element, so that only changed ones are made anew
let listed = [];

export const filteredFinding = () =>
  state.filter.startsWith(FINDING) ? state.filter.slice(FINDING.length) : null;
const passes = (line, filter) =>
  FILTERS[filter]?.[1](line) ?? line.positives.some(({ key }) => FINDING + key === filter);
export const stepCase = (step) =>
  select(
    beside(
      listed.map(({ id }) => id),
      state.selected,
      step,
    ),
  );
const select = (selected) => set({ selected, following: false });

function row(line) {
  const cut = line.name.lastIndexOf("/") + 1;
  const name = h(
    "span.name",
    {},
    h("span.clip", {}, line.name.slice(cut)),
    h("small.clip", {}, line.name.slice(0, cut)),
    line.reviews > 0 && h("span.reviewed", { title: count(line.reviews, "review") }, `✓ ${line.reviews}`),
  );
  const button = h(
    `button.case.${line.status}`,
    { title: line.name, onclick: () => select(line.id) },
    line.thumbnail ? h("img.thumbnail", { src: line.thumbnail, alt: "" }) : h("span.thumbnail"),
    h("span.lines", {}, name, h("span.outcome", {}, outcome(line))),
  );
  return h("li", {}, button);
}

function outcome({ status, name, reason, positives, slices, forced, assessed }) {
  if (status !== "ok") return [h("b", {}, STATUS[status]), reason && `: ${withoutName(reason, name)}`];
  const [first, ...others] = positives;
  const nothing = assessed ? "Nothing over threshold" : "Not assessed";
  const said = first ? `${spoken(first.name)} ${first.percent}` : !forced && nothing;
  return [
    forced && h("span.forced", {}, "Refused, scored by force"),
    said && h(first?.alert ? "span.alert" : "span", {}, said),
    others.length > 0 &&
      h("span", { title: others.map(({ name }) => spoken(name)).join(", ") }, `+${others.length} more`),
    slices && h("span", {}, count(slices, "slice")),
  ];
}

export const withoutName = (reason, name) =>
  reason.startsWith(`${name}: `) ? reason.slice(name.length + 2) : reason;

function showFilters(lines) {
  const found = Map.groupBy(
    lines.flatMap(({ positives }) => positives),
    ({ key }) => key,
  );
  if (filteredFinding() && !found.has(filteredFinding())) found.set(filteredFinding(), []);
  const spelling = (key) => spoken(found.get(key).map(({ name }) => name).sort()[0] ?? key);
  const options = [
    ...Object.entries(FILTERS).map(([value, [name, test]]) => [value, name, lines.filter(test).length]),
    ...[...found.keys()].sort(byName).map((key) => [FINDING + key, spelling(key), found.get(key).length]),
  ].map(([value, name, number]) => h("option", { value }, `${name} (${number})`));
  if (options.map(({ text }) => text).join("") !== $("filter").textContent) fill($("filter"), options);
  $("filter").value = state.filter;
}

function showCases() {
  const lines = [...state.cases.values()];
  showFilters(lines);
  const place = listed.findIndex(({ id }) => id === state.selected);
  // The open case stays while it is reviewed, even if that takes it out of the filter.
  listed = lines
    .filter(
      (line) =>
        passes(line, state.filter) ||
        (state.filter === "unreviewed" && line.id === state.selected && !state.following),
    )
    .sort((a, b) => RANK[a.status] - RANK[b.status] || b.urgency - a.urgency || byName(a.name, b.name));

  for (const line of listed) if (!rows.has(line)) rows.set(line, row(line));
  const kept = new Set(listed.map((line) => rows.get(line)));
  for (const element of [...$("cases").children]) if (!kept.has(element)) element.remove();
  let next = $("cases").firstChild;
  for (const element of kept) {
    if (element === next) next = next.nextSibling;
    else $("cases").insertBefore(element, next);
  }

  if (state.following || !state.cases.has(state.selected)) {
    const selected =
      listed[state.following ? 0 : Math.min(Math.max(place, 0), listed.length - 1)]?.id ?? null;
    if (selected !== state.selected) set({ selected });
  }
  markSelected();
}

function markSelected() {
  $("cases").querySelector("[aria-current]")?.removeAttribute("aria-current");
  const button = rows.get(state.cases.get(state.selected))?.firstChild;
  button?.setAttribute("aria-current", "true");
  return button;
}

function showProgress() {
  const { cases, uploads } = state;
  const waiting = [...cases.values()].filter(({ status }) => status === "waiting").length;
  const left = waiting + uploads.total - uploads.sent;
  Object.assign($("progress"), {
    max: cases.size - waiting + left || 1,
    value: left && cases.size - waiting,
  });
  $("tally").textContent = left ? `${left.toLocaleString("en")} to go` : count(cases.size, "case");
  $("clear").hidden = $("filter").hidden = !cases.size;
  $("welcome").hidden = Boolean(cases.size || uploads.total);
}

export function connectWorklist() {
  watch("cases filter", showCases);
  watch("cases uploads", showProgress);
  watch("selected", () => markSelected()?.scrollIntoView({ block: "nearest" }));
  $("filter").onchange = ({ target }) => {
    const open = state.cases.get(state.selected);
    set({ filter: target.value, following: !(open && passes(open, target.value)) });
    set({ following: false });
  };
  $("clear").onclick = () => {
    if (confirm("Remove all cases and their uploaded files? Reviews stay saved.")) {
      act("The worklist was not cleared.", "DELETE", "cases");
    }
  };
  $("remove").onclick = () => act("The case was not removed.", "DELETE", `cases/${state.selected}`);
}
