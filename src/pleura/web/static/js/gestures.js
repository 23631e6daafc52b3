// Mouse, pen and fingers on the image.

import { fit, pan, zoom } from "./camera.js";
import { $ } from "./dom.js";
import { stepSlice } from "./slices.js";
import { pointAt } from "./stage.js";
import { state } from "./state.js";
import { adjust, shiftWindow } from "./tools.js";

const RIGHT_BUTTON = 2;
const WHEEL_A_SLICE = 40; // a touchpad sends many small turns

const down = new Map(); // each pressed pointer's last place
let turned = 0;

function placeOf(event) {
  const { left, top } = $("canvas").getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

function move(event) {
  const [from, to] = [down.get(event.pointerId), placeOf(event)];
  pointAt(to);
  if (!from) return;
  down.set(event.pointerId, to);
  const [right, lower] = [to.x - from.x, to.y - from.y];
  const other = [...down.values()].find((place) => place !== to);
  if (other) {
    const apart = ({ x, y }) => Math.hypot(x - other.x, y - other.y) || 1;
    adjust(() => {
      pan(right / 2, lower / 2);
      zoom(apart(to) / apart(from), { x: (to.x + other.x) / 2, y: (to.y + other.y) / 2 });
    });
  } else if (state.windowing || event.shiftKey || event.buttons & RIGHT_BUTTON) {
    shiftWindow(lower / 4, right / 2);
  } else {
    adjust(() => pan(right, lower));
  }
}

function wheel(event) {
  event.preventDefault();
  if (state.film?.slices > 1 && !event.ctrlKey && !event.metaKey) {
    turned += event.deltaY;
    if (Math.abs(turned) < WHEEL_A_SLICE) return;
    stepSlice(-Math.sign(turned));
    turned = 0;
  } else {
    const pinched = event.ctrlKey && Math.abs(event.deltaY) < WHEEL_A_SLICE;
    adjust(() => zoom(Math.exp(-event.deltaY / (pinched ? 100 : 500)), placeOf(event)));
  }
}

export function connectGestures() {
  const canvas = $("canvas");
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    down.set(event.pointerId, placeOf(event));
  };
  canvas.onpointermove = move;
  canvas.onpointerup = canvas.onpointercancel = (event) => down.delete(event.pointerId);
  canvas.onpointerleave = () => pointAt(null);
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.ondblclick = () => adjust(fit);
  canvas.addEventListener("wheel", wheel, { passive: false });
}
