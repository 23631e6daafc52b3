// Puts the page together.

import { takeToken } from "./api.js";
import { connectCase } from "./case.js";
import { warn } from "./dom.js";
import { connectDownloads } from "./downloads.js";
import { connectFindings } from "./findings.js";
import { connectGestures } from "./gestures.js";
import { connectIntake } from "./intake.js";
import { connectKeys } from "./keys.js";
import { connectModels } from "./models.js";
import { connectSlices } from "./slices.js";
import { connectStage } from "./stage.js";
import { state } from "./state.js";
import { sync } from "./sync.js";
import { connectTools } from "./tools.js";
import { connectWorklist } from "./worklist.js";

takeToken();
addEventListener("hashchange", takeToken);
addEventListener("unhandledrejection", ({ reason }) => warn(reason.message));
// The case never changes under someone who has begun to work on it.
for (const event of ["pointerdown", "keydown", "wheel"]) {
  addEventListener(event, () => (state.following &&= state.detail === null), true);
}

connectIntake();
connectWorklist();
connectCase();
connectFindings();
connectStage();
connectTools();
connectGestures();
connectSlices();
connectModels();
connectDownloads();
connectKeys();
sync();
