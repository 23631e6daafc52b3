// Loads the selected case, and records its reviews.

import { change, get } from "./api.js";
import { tell, warn } from "./dom.js";
import { Film } from "./film.js";
import { beside, chosenFinding, set, state, watch } from "./state.js";
import { sync } from "./sync.js";
import { filteredFinding } from "./worklist.js";

let opened = null; // the id whose film is shown or on its way
let asked = null; // the line whose detail is
let reviewing = Promise.resolve();
let unsent = 0;

function load() {
  const line = state.cases.get(state.selected) ?? null;
  if (state.selected !== opened) {
    opened = state.selected;
    set({ detail: null, film: null, chosen: null });
    if (line) sessionStorage.setItem("selected", line.id);
  }
  if (line === asked) return;
  asked = line;
  if (line)
    loadDetail(line).catch((error) => asked === line && state.cases.has(line.id) && warn(error.message));
}

async function loadDetail(line) {
  const detail = await get(`cases/${line.id}`);
  if (asked !== line) return;
  const scoredAnew = detail.run !== state.detail?.run || detail.status !== state.detail?.status;
  set({ detail });
  if (scoredAnew) choose(firstChoice(detail));
  if (state.film || detail.status === "waiting" || detail.status === "error") return;
  const film = new Film(line.id, await get(`cases/${line.id}/film`));
  if (asked === line) set({ film, slice: chosenFinding()?.slice ?? film.slices >> 1 });
}

const filtered = (detail) => detail?.findings.find(({ key }) => key === filteredFinding());
const firstChoice = (detail) => (filtered(detail) ?? detail.findings.find(({ alert }) => alert))?.name ?? null;

export function choose(chosen) {
  set({ chosen });
  const slice = chosenFinding()?.slice ?? null;
  if (slice !== null) set({ slice });
}

export function stepFinding(step) {
  if (state.detail)
    choose(
      beside(
        state.detail.findings.map(({ name }) => name),
        state.chosen,
        step,
      ),
    );
}

/** `present` is true or false; null withdraws the review. They reach the server in the order given. */
export function review(finding, present) {
  if (!finding)
    return tell(
      state.detail?.findings.length
        ? "Nothing was reviewed. Choose a finding first, with ↓ or a click."
        : "There is no finding to review here.",
    );
  const shown = finding === state.chosen && state.film?.slices > 1 && { shown: state.slice };
  const [path, query] = [
    `cases/${state.detail.id}/review`,
    present === null ? { finding } : { finding, present, ...shown },
  ];
  const failure = `The review of ${finding} in ${state.detail.name} was not saved.`;
  unsent++;
  reviewing = reviewing.then(async () => {
    await change("PUT", path, query).catch((error) => warn(`${failure} ${error.message}`));
    unsent--;
    sync();
  });
}

export function connectCase() {
  const selected = sessionStorage.getItem("selected");
  if (selected) Object.assign(state, { selected, following: false });
  watch("cases selected", load);
  watch("filter", () => filtered(state.detail) && choose(filtered(state.detail).name));
  addEventListener("beforeunload", (event) => unsent && event.preventDefault());
}
