// The buttons under the image, and the window.

import { fit } from "./camera.js";
import { $, clamp, fill, h } from "./dom.js";
import { redraw } from "./stage.js";
import { set, state, watch } from "./state.js";

const PRESETS = {
  Lung: { level: -600, width: 1500 },
  "Soft tissue": { level: 40, width: 400 },
  Bone: { level: 400, width: 1800 },
};

/** Runs `change` on the film, if there is one, and shows the outcome. */
export function adjust(change) {
  if (!state.film) return;
  change(state.film);
  showTools();
  redraw();
}

/** In steps of a hundredth of the width, so that it feels alike at any bit depth. */
export const shiftWindow = (levelSteps, widthSteps) =>
  adjust((film) => {
    const { level, width } = film.window;
    film.window = {
      level: level + (levelSteps * width) / 100,
      width: clamp(width * 1.01 ** widthSteps, 1, 2 ** 18),
    };
  });

export const invert = () => adjust((film) => (film.inverted = !film.inverted));
export const toggle = (key) => set({ [key]: !state[key] });
export const usePreset = (index) =>
  adjust((film) => film.inHounsfield && (film.window = Object.values(PRESETS)[index]));

export const reset = () =>
  adjust((film) => {
    Object.assign(film, { window: film.firstWindow, inverted: false });
    fit();
  });

function showTools() {
  const { film, windowing, showBoxes, showHeat } = state;
  const pressed = {
    "tool-pan": !windowing,
    "tool-window": windowing,
    invert: film?.inverted,
    "show-boxes": showBoxes,
    "show-heat": showHeat,
  };
  for (const [id, on] of Object.entries(pressed)) $(id).ariaPressed = Boolean(on);
  $("tools").disabled = !film;
  $("canvas").classList.toggle("windowing", windowing);
  $("opacity").value = state.opacity;
  if (!film) return;
  $("preset").hidden = !film.inHounsfield;
  $("preset").value = Object.values(PRESETS).findIndex(({ level, width }) => {
    return level === film.window.level && width === film.window.width;
  });
}

export function connectTools() {
  const options = Object.keys(PRESETS).map((name, value) => h("option", { value }, name));
  fill($("preset"), options, h("option", { value: -1, hidden: true }, "Custom"));
  $("preset").onchange = ({ target }) => usePreset(target.value);
  $("tool-pan").onclick = () => set({ windowing: false });
  $("tool-window").onclick = () => set({ windowing: true });
  $("invert").onclick = invert;
  $("reset").onclick = reset;
  $("show-boxes").onclick = () => toggle("showBoxes");
  $("show-heat").onclick = () => toggle("showHeat");
  $("opacity").oninput = ({ target }) => set({ opacity: target.valueAsNumber, showHeat: true });
  watch("film windowing showBoxes showHeat", showTools);
  showTools();
}
