// Files and folders, from a drop or a picker, sent in parts so that results come early.

import { request } from "./api.js";
import { $, count, tell, warn } from "./dom.js";
import { set, state } from "./state.js";
import { sync } from "./sync.js";

const FILMS_A_PART = 8;
const PICTURE = /\.(png|jpe?g|jfif|tiff?|bmp|webp|gif|nii|nii\.gz|nrrd|mha)$/i;
const RADIOGRAPH = /\x08\0\x60\0(CS\x02\0|\x02\0\0\0)(CR|DX)/; // DICOM's Modality element
const OUTPUT_MARK = ".pleura-output"; // in a folder of overlays

let latest = Promise.resolve();

/** `files` are {path, file}. Drops take turns. */
function open(files, query = {}) {
  const wanted = withoutOverlays(files);
  if (!wanted.length) return tell("There is no file in this.");
  progress(0, wanted.length);
  set({ following: true });
  latest = latest.then(() => upload(wanted, query));
}

async function upload(files, query) {
  const ids = new Set();
  let passedOver = 0;
  sync(); // which goes on often while files are on their way
  for await (const part of parts(files)) {
    const body = new FormData();
    for (const { path, file } of part) body.append("files", file, path);
    try {
      const answer = await (await request("cases", query, { method: "POST", body })).json();
      answer.ids.forEach((id) => ids.add(id));
      passedOver += answer.passedOver;
    } catch (error) {
      warn(`Some files were not added. ${error.message}`);
    }
    progress(part.length, 0);
  }
  await sync();
  if (ids.size === 1 && state.following) set({ selected: [...ids][0], following: false, filter: "" });
  if (passedOver) tell(`Passed over ${count(passedOver, "file")} with no image to score.`);
}

/** Files that stand alone go a few at a time. The rest of a folder goes as one, since it may be a series. */
async function* parts(files) {
  for (const neighbours of Map.groupBy(files, ({ path }) => folderOf(path)).values()) {
    const [films, rest] = [[], []];
    for (const one of neighbours) {
      ((await standsAlone(one.file)) ? films : rest).push(one);
      if (films.length === FILMS_A_PART) yield films.splice(0);
    }
    yield* [films, rest].filter((part) => part.length);
  }
}

async function standsAlone(file) {
  return (
    PICTURE.test(file.name) ||
    RADIOGRAPH.test(
      await file
        .slice(0, 4096)
        .text()
        .catch(() => ""),
    )
  );
}

const folderOf = (path) => path.slice(0, path.lastIndexOf("/") + 1);

function withoutOverlays(files) {
  const marked = files.filter(({ file }) => file.name === OUTPUT_MARK).map(({ path }) => folderOf(path));
  const below = marked.filter((folder) => folder.split("/").length > 2);
  return files.filter(({ path }) => !below.some((folder) => path.startsWith(folder)));
}

function progress(sent, total) {
  const uploads = { sent: state.uploads.sent + sent, total: state.uploads.total + total };
  set({ uploads: uploads.sent < uploads.total ? uploads : { sent: 0, total: 0 } });
}

async function filesIn(entry) {
  if (entry.isFile)
    return [{ path: entry.fullPath.slice(1), file: await new Promise(entry.file.bind(entry)) }];
  const [reader, found] = [entry.createReader(), []];
  for (let page; (page = await new Promise(reader.readEntries.bind(reader))).length;) {
    found.push(...(await Promise.all(page.map(filesIn))));
  }
  return found.flat();
}

async function dropped({ items }) {
  const found = [...items]
    .filter(({ kind }) => kind === "file")
    .map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? filesIn(entry) : [{ path: file.name, file }];
    });
  if (found.length) open((await Promise.all(found)).flat());
}

export function connectIntake() {
  for (const kind of ["files", "folder"]) {
    $(`open-${kind}`).onclick = () => $(kind).click();
    $(kind).onchange = ({ target }) => {
      open([...target.files].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
      target.value = "";
    };
  }
  $("sample").onclick = async () => {
    const file = new File([await (await request("sample")).blob()], "RG1.dcm");
    open([{ path: file.name, file }], { sample: true });
  };
  document.ondragover = (event) => {
    event.preventDefault();
    document.body.classList.add("dropping");
  };
  document.ondragleave = () => document.body.classList.remove("dropping");
  document.ondrop = (event) => {
    event.preventDefault();
    document.body.classList.remove("dropping");
    dropped(event.dataTransfer);
  };
  addEventListener("beforeunload", (event) => state.uploads.total && event.preventDefault());
}
