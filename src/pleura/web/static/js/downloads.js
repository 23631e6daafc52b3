// The menu of downloads.

import { request } from "./api.js";
import { $, count, h, warn } from "./dom.js";
import { state, watch } from "./state.js";

const buttons = () => $("downloads").querySelectorAll("button");

async function download(name) {
  $("downloads").hidePopover();
  const waiting = $("messages").appendChild(h("p", {}, `Making ${name}…`));
  try {
    const response = await request(`downloads/${name}`);
    const href = URL.createObjectURL(await response.blob());
    h("a", { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    const notes = decodeURIComponent(response.headers.get("Pleura-Notes"));
    if (notes) warn(notes);
  } catch (error) {
    warn(`There is no ${name}. ${error.message}`);
  }
  waiting.remove();
}

/** Results are offered once all have come, so that no file lacks a case unnoticed. */
function showOffer() {
  const lines = [...state.cases.values()];
  const reviewed = lines.some(({ reviews }) => reviews);
  const done = lines.length && !state.uploads.total && lines.every(({ status }) => status !== "waiting");
  const offered = { "labels.csv": reviewed, "training-set.zip": reviewed, "all-labels.csv": state.saved };
  for (const button of buttons()) button.disabled = !(offered[button.dataset.file] ?? done);
  $("saved").textContent = `${count(state.saved, "image")}, from earlier worklists too`;
}

export function connectDownloads() {
  for (const button of buttons()) button.onclick = () => download(button.dataset.file);
  watch("cases uploads", showOffer);
}
