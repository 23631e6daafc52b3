// The keyboard. One table serves both the keys and their help.

import { pan, zoom } from "./camera.js";
import { choose, review, stepFinding } from "./case.js";
import { $, fill, h } from "./dom.js";
import { openCard } from "./models.js";
import { nextNodule, stepSlice } from "./slices.js";
import { state } from "./state.js";
import { adjust, invert, reset, shiftWindow, toggle, usePreset } from "./tools.js";
import { stepCase } from "./worklist.js";

const PAN = 60;
const ARROWS = { ArrowDown: "↓", ArrowUp: "↑", ArrowLeft: "←", ArrowRight: "→" };
const ALIASES = { "=": "+", Escape: "Esc", PageUp: "PgUp", PageDown: "PgDn", ...ARROWS };
const both = (first, second, act) => ({ [first]: () => act(1), [second]: () => act(-1) });
const panning = (right, down) => (step) => adjust(() => pan(step * right, step * down));

const KEYS = {
  "Next, previous case": both("J", "K", stepCase),
  "Next, previous finding": both("↓", "↑", stepFinding),
  "Accept: it is present": { A: () => review(state.chosen, true) },
  "Reject: it is absent": { R: () => review(state.chosen, false) },
  "Withdraw the review": { U: () => review(state.chosen, null) },
  "Choose no finding": { Esc: () => choose(null) },
  "Next, previous slice": both("→", "←", stepSlice),
  "Ten slices": both("PgUp", "PgDn", (step) => stepSlice(10 * step)),
  "Next nodule": { N: nextNodule },
  "Lung, soft tissue, bone": Object.fromEntries(
    [0, 1, 2].map((index) => [index + 1, () => usePreset(index)]),
  ),
  "Heat map, boxes": { H: () => toggle("showHeat"), B: () => toggle("showBoxes") },
  Zoom: both("+", "-", (step) => adjust(() => zoom(1.25 ** step))),
  "Pan sideways": both("⇧←", "⇧→", panning(PAN, 0)),
  "Pan up, down": both("⇧↑", "⇧↓", panning(0, PAN)),
  Level: both(".", ",", (step) => shiftWindow(5 * step, 0)),
  Width: both(">", "<", (step) => shiftWindow(0, 10 * step)),
  "Drag pans or windows": { W: () => toggle("windowing") },
  Invert: { I: invert },
  "Reset the image": { 0: reset },
  "Open files": { O: () => $("files").click() },
  "The model's card": { C: openCard },
  "This help": { "?": () => $("help").showModal() },
};
const ACTIONS = Object.assign({}, ...Object.values(KEYS));

function press(event) {
  const isArrow = event.key in ARROWS;
  const taken = isArrow && event.target.matches("select, input");
  if (
    taken ||
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    document.querySelector("dialog[open], :popover-open")
  )
    return;
  const action =
    ACTIONS[(isArrow && event.shiftKey ? "⇧" : "") + (ALIASES[event.key] ?? event.key.toUpperCase())];
  if (!action) return;
  event.preventDefault();
  action();
}

export function connectKeys() {
  const entry = ([does, keys]) => [
    h(
      "dt",
      {},
      Object.keys(keys).map((key) => h("kbd", {}, key)),
    ),
    h("dd", {}, does),
  ];
  fill($("keys"), Object.entries(KEYS).map(entry));
  $("open-help").onclick = ACTIONS["?"];
  document.onkeydown = press;

  // A list or slider that was used with a pointer hands the arrow keys back.
  let byPointer = false;
  addEventListener("pointerdown", () => (byPointer = true));
  addEventListener("keydown", () => (byPointer = false));
  addEventListener("change", ({ target }) => byPointer && target.blur());
}
