// What the page knows, and who wants to hear of a change.

export const state = {
  models: [],
  model: null,
  cases: new Map(), // the worklist's lines, by id
  saved: 0, // images with a review, in earlier worklists too
  filter: "",
  selected: null, // a case's id
  following: true, // until someone steps in, the most urgent case is the selected one
  detail: null, // of the selected case, once it has come
  chosen: null, // a finding's name
  film: null,
  slice: 0,
  uploads: { sent: 0, total: 0 },
  windowing: false,
  showHeat: true,
  showBoxes: true,
  opacity: 0.45,
};

const listeners = [];

/** Calls `listener` whenever one of the space-separated keys is set. */
export function watch(keys, listener) {
  listeners.push([keys.split(" "), listener]);
}

export function set(changes) {
  Object.assign(state, changes);
  for (const [keys, listener] of listeners) {
    if (keys.some((key) => key in changes)) listener();
  }
}

export const chosenFinding = () => state.detail?.findings.find(({ name }) => name === state.chosen);

/** The item `step` places on from `current`, without wrapping round. */
export function beside(items, current, step) {
  return items[Math.max(items.indexOf(current) + step, 0)] ?? current;
}
