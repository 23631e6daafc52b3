// Draws the image with the chosen finding's heat map and boxes.

import { picture } from "./api.js";
import { fit, inFile, transform } from "./camera.js";
import { $, fill, h, spoken, warn } from "./dom.js";
import { chosenFinding, set, state, watch } from "./state.js";

const BOX = "#5aebff";
const OUTLINE = "#6eff78";

let shown = null; // the slice that is drawn, while the next is on its way
let loading = null; // the film of which a slice is on its way
let heat = { key: null, bitmap: null };
let legend = null;
let pointer = null;
let frame = 0;

export function redraw() {
  frame ||= requestAnimationFrame(draw);
}

export function pointAt(point) {
  pointer = point;
  showReadout();
}

function draw() {
  frame = 0;
  const [canvas, { film }] = [$("canvas"), state];
  canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
  canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
  if (film?.has(state.slice)) shown = state.slice;
  const ready = Boolean(film?.has(shown));
  const finding = chosenFinding();
  const heated = ready && state.showHeat && heat.bitmap && (finding.slice ?? shown) === shown;
  showTexts(ready, heated && finding);
  if (!ready) return;

  const [context, toStage] = [canvas.getContext("2d"), transform()];
  context.scale(devicePixelRatio, devicePixelRatio);
  context.imageSmoothingQuality = "high";
  const { x, y, width, height } = onStage(toStage, { x: 0, y: 0, width: film.width, height: film.height });
  context.drawImage(film.picture(shown), x, y, width, height);
  context.globalAlpha = state.opacity;
  if (heated) context.drawImage(heat.bitmap, x, y, width, height);
  context.globalAlpha = 1;
  if (state.showBoxes) drawMarks(context, toStage, finding);
}

function onStage(toStage, box) {
  const { x, y } = toStage.transformPoint(box);
  return { x, y, width: box.width * toStage.a, height: box.height * toStage.d };
}

function drawMarks(context, toStage, finding) {
  const { nodules, outlines } = state.detail;
  const here = ({ slice }) => (slice ?? shown) === shown;
  Object.assign(context, {
    lineWidth: 1.5,
    strokeStyle: OUTLINE,
    font: "600 13px system-ui, sans-serif",
  });
  for (const { points } of outlines.filter(here)) {
    const corners = points.map(([x, y]) => toStage.transformPoint({ x: x + 0.5, y: y + 0.5 }));
    context.stroke(new Path2D(`M${corners.map(({ x, y }) => `${x} ${y}`).join("L")}Z`));
  }
  Object.assign(context, { strokeStyle: BOX, shadowColor: "black", shadowBlur: 3 }); // legible on bone too
  if (!nodules.length && finding?.decision !== "positive") context.setLineDash([5, 5]);
  for (const box of (nodules.length ? nodules : (finding?.boxes ?? [])).filter(here)) {
    const { x, y, width, height } = onStage(toStage, box);
    context.strokeRect(x, y, width, height);
    if (box.number) drawLabel(context, `${box.number} · ${box.diameter_mm.toFixed(1)} mm`, x, y - 4);
  }
}

/** On a dark plate, whose lower left corner is given. */
function drawLabel(context, text, x, y) {
  context.fillStyle = "black";
  context.fillRect(x, y - 18, context.measureText(text).width + 8, 18);
  context.fillStyle = BOX;
  context.fillText(text, x + 4, y - 4);
}

function showTexts(ready, heated) {
  const { film, cases, selected } = state;
  const line = cases.get(selected);
  const size = film && `${film.width} × ${film.height}${film.slices > 1 ? ` × ${film.slices}` : ""}`;
  fill($("about"), line && h("span.clip", {}, line.name), size && h("small", {}, size));
  $("stage-message").textContent = ready || !line ? "" : line.status === "error" ? "No image" : "Loading…";
  $("canvas").ariaBusy = Boolean(
    line && line.status !== "error" && (!ready || shown !== state.slice || (heat.key && !heat.bitmap)),
  );
  $("sides").hidden = !(ready && film.slices > 1); // only volumes are turned to a known orientation
  const finding = chosenFinding();
  $("elsewhere").hidden = !(ready && state.showHeat && finding?.mapped && (finding.slice ?? shown) !== shown);
  $("elsewhere").textContent = `The heat map is on slice ${finding?.slice}`;
  $("legend").hidden = !heated;
  if (heated)
    $("legend-name").textContent =
      spoken(heated.name) + (heated.decision === "positive" ? "" : ", under threshold");
  showReadout();
}

function showReadout() {
  const { film } = state;
  if (!film?.has(shown)) return fill($("readout"));
  const { level, width } = film.window;
  const parts = [`L ${film.told(level)}  W ${film.told(width)}`, `zoom ${transform().a.toFixed(2)}`];
  const place = pointer && inFile(pointer);
  const value = place ? film.valueAt(shown, place) : undefined;
  if (value !== undefined) parts.push(`${Math.floor(place.x)}, ${Math.floor(place.y)}: ${film.told(value)}`);
  $("readout").textContent = parts.join("  ·  ");
}

/** One slice at a time, so that quick scrolling skips those in between. */
async function loadSlice() {
  const { film } = state;
  if (!film || loading === film) return;
  loading = film;
  try {
    while (film === state.film && !film.has(state.slice)) await film.load(state.slice).then(redraw);
  } catch (error) {
    if (film === state.film) warn(`The image was not loaded. ${error.message}`);
  }
  if (loading === film) loading = null;
}

async function loadHeat() {
  const [{ detail }, finding] = [state, chosenFinding()];
  const key = finding?.mapped ? `${detail.id} ${detail.run} ${finding.name}` : null;
  if (key === heat.key) return;
  const wanted = (heat = { key, bitmap: null });
  if (!key) return;
  try {
    legend ??= await picture("legend");
    $("legend-colours").getContext("2d").reset();
    $("legend-colours").getContext("2d").drawImage(legend, 0, 0);
    wanted.bitmap = await picture(`cases/${detail.id}/heat`, { finding: finding.name });
  } catch (error) {
    if (wanted === heat) warn(`The heat map was not loaded. ${error.message}`);
  }
  redraw();
}

export function connectStage() {
  watch("film", () => {
    shown = null;
    if (state.film) fit();
  });
  $("elsewhere").onclick = () => set({ slice: chosenFinding().slice });
  watch("film slice", loadSlice);
  watch("detail chosen", loadHeat);
  watch("film slice detail chosen showHeat showBoxes opacity", redraw);
  new ResizeObserver(redraw).observe($("stage"));
}
