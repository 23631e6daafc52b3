// A scan's slider, with a mark for each nodule, or else each slice's probability.

import { reveal } from "./camera.js";
import { $, clamp, fill, h, share } from "./dom.js";
import { chosenFinding, set, state, watch } from "./state.js";

let visited = 0; // the number of the nodule that was last gone to

export function stepSlice(step) {
  if (state.film) set({ slice: clamp(state.slice + step, 0, state.film.slices - 1) });
}

export function goToNodule({ number, slice, x, y, width, height }) {
  if (!state.film) return;
  visited = number;
  reveal(x + width / 2, y + height / 2);
  set({ slice });
}

/** The first one, unless the slice shows one already. */
export function nextNodule() {
  const nodules = state.detail?.nodules ?? [];
  const here = nodules.filter(({ slice }) => slice === state.slice);
  const current = here.find(({ number }) => number === visited) ?? here[0];
  if (nodules.length) goToNodule(nodules[(nodules.indexOf(current) + 1) % nodules.length]);
}

function show() {
  const { film, detail, slice } = state;
  $("slices").hidden = !(film?.slices > 1);
  if ($("slices").hidden) return;
  const [last, finding] = [film.slices - 1, chosenFinding()];
  Object.assign($("slice"), { max: last, value: slice });
  $("slice-number").value = `Slice ${slice}`;
  const marks = detail.nodules.map((nodule) => {
    const about = { ariaLabel: `Nodule ${nodule.number}`, ariaCurrent: nodule.slice === slice };
    const style = { left: share(nodule.slice / last) };
    return h("button", { ...about, style, onclick: () => goToNodule(nodule) }, nodule.number);
  });
  const bars = finding?.sliceProbabilities?.map((probability, index) => {
    const style = { left: share(index / last), width: share(0.8 / last), height: share(probability ?? 0) };
    return h(probability >= finding.threshold ? "i.over" : "i", { style });
  });
  fill($("marks"), bars, marks.reverse());
}

export function connectSlices() {
  $("slice").oninput = ({ target }) => set({ slice: target.valueAsNumber });
  watch("film detail chosen slice", show);
}
