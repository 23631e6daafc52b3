// An image's or a scan's values at their full depth, and the window through which they are seen.

import { request } from "./api.js";

const TYPES = {
  uint8: [Uint8Array, 0, 255],
  uint16: [Uint16Array, 0, 65535],
  int16: [Int16Array, -32768, 32767],
};
const KEPT_BYTES = 128 * 2 ** 20;
const OPAQUE = 0xff000000;

export class Film {
  #planes = new Map();
  #canvas;
  #painted = "";

  /** `columns` and `rows` are what is sent: fewer than `width` and `height` for a very large image. */
  constructor(id, { width, height, columns, rows, slices, type, window, spacing }) {
    Object.assign(this, { id, width, height, columns, rows, slices, type });
    this.inHounsfield = type === "int16";
    this.tallness = spacing ? spacing[0] / spacing[1] : 1; // of one pixel
    this.firstWindow = { level: (window[0] + window[1]) / 2, width: window[1] - window[0] };
    this.window = this.firstWindow;
    this.inverted = false;
    this.#canvas = Object.assign(document.createElement("canvas"), { width: columns, height: rows });
  }

  has = (index) => this.#planes.has(index);

  /** A film's values have no unit, so they are told as a share of its range. */
  told(value) {
    return this.inHounsfield
      ? `${Math.round(value)} HU`
      : `${((100 * value) / TYPES[this.type][2]).toFixed(1)}%`;
  }

  async load(index) {
    const bytes = await (await request(`cases/${this.id}/pixels`, { index })).arrayBuffer();
    if (this.#planes.size * bytes.byteLength > KEPT_BYTES)
      this.#planes.delete(this.#planes.keys().next().value);
    this.#planes.set(index, new TYPES[this.type][0](bytes));
  }

  /** At a place in the file's pixels; undefined outside the image. */
  valueAt(index, { x, y }) {
    if (x < 0 || y < 0 || x >= this.width || y >= this.height) return undefined;
    const [column, row] = [(x * this.columns) / this.width, (y * this.rows) / this.height].map(Math.floor);
    return this.#planes.get(index)?.[row * this.columns + column];
  }

  /** A loaded slice through the window, as a canvas. */
  picture(index) {
    const wanted = JSON.stringify([index, this.window, this.inverted]);
    if (wanted !== this.#painted) this.#paint(this.#planes.get(index));
    this.#painted = wanted;
    return this.#canvas;
  }

  #paint(values) {
    const [[, lowest, highest], { level, width }] = [TYPES[this.type], this.window];
    const shades = new Uint32Array(highest - lowest + 1);
    for (let value = lowest; value <= highest; value++) {
      const grey = Math.round(255 * Math.min(Math.max((value - level) / width + 0.5, 0), 1));
      shades[value - lowest] = OPAQUE | ((this.inverted ? 255 - grey : grey) * 0x010101);
    }
    const image = new ImageData(this.columns, this.rows);
    const pixels = new Uint32Array(image.data.buffer);
    for (let place = 0; place < values.length; place++) pixels[place] = shades[values[place] - lowest];
    this.#canvas.getContext("2d").putImageData(image, 0, 0);
  }
}
