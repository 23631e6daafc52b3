// Where the image lies on the stage. One transform serves the image, its heat map and its boxes.

import { $, clamp } from "./dom.js";
import { state } from "./state.js";

const MARGIN = 8;
const ZOOMS = [0.5, 64]; // times the size that fits

const camera = { zoom: 1, x: 0, y: 0 }; // x and y: the file's pixel at the stage's centre

/** From the file's pixels to the stage's CSS pixels. */
export function transform() {
  const [{ width, height, tallness }, { clientWidth, clientHeight }] = [state.film, $("canvas")];
  const fits = Math.min(
    (clientWidth - 2 * MARGIN) / width,
    (clientHeight - 2 * MARGIN) / (height * tallness),
  );
  const scale = fits * camera.zoom;
  return new DOMMatrix()
    .translate(clientWidth / 2, clientHeight / 2)
    .scale(scale, scale * tallness)
    .translate(-camera.x, -camera.y);
}

export const inFile = (point) => transform().inverse().transformPoint(point);

export function fit() {
  Object.assign(camera, { zoom: 1, x: state.film.width / 2, y: state.film.height / 2 });
}

/** Brings a place of the file to the centre, unless the whole image is in sight. */
export function reveal(x, y) {
  if (camera.zoom > 1) Object.assign(camera, { x, y });
}

export function pan(right, down) {
  const { a, d } = transform();
  camera.x = clamp(camera.x - right / a, 0, state.film.width);
  camera.y = clamp(camera.y - down / d, 0, state.film.height);
}

/** What lies under `point` stays there. Without one, the centre does. */
export function zoom(factor, point) {
  const held = point && inFile(point);
  camera.zoom = clamp(camera.zoom * factor, ...ZOOMS);
  if (!held) return;
  const moved = transform().transformPoint(held);
  pan(point.x - moved.x, point.y - moved.y);
}
