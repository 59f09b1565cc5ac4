// Getting a photograph into the page, and a box onto it.

import { $ } from "./common.js";

const picture = $("#query-image"), canvas = $("#canvas"), field = $("#box");

export function outline() {
  const box = field.value.split(",").map(Number), sizes = [picture.naturalWidth, picture.naturalHeight];
  $("#outline").hidden = $("#box-field").hidden || box.length !== 4;
  ["left", "top", "width", "height"].forEach((name, side) => {
    $("#outline").style[name] = `${(100 * box[side]) / sizes[side % 2]}%`;
  });
}

// The query as it is searched for.
export function croppedQuery() {
  if ($("#outline").hidden) return picture.src;
  const [left, top, width, height] = field.value.split(",").map(Number);
  const crop = Object.assign(document.createElement("canvas"), { width, height });
  crop.getContext("2d").drawImage(picture, -left, -top);
  return crop.toDataURL("image/jpeg");
}

export function watchPhotos(onPhoto, onBox) {
  const take = (files) => files.length && onPhoto(files[0]);
  $("#file").addEventListener("change", (event) => {
    take(event.target.files);
    event.target.value = "";
  });
  addEventListener("paste", (event) => take(event.clipboardData.files));
  addEventListener("dragover", (event) => event.preventDefault());
  addEventListener("drop", (event) => {
    event.preventDefault();
    take(event.dataTransfer.files);
  });
  picture.addEventListener("load", () => {
    canvas.style.setProperty("--shape", picture.naturalWidth / picture.naturalHeight);
    canvas.classList.toggle("frame", picture.naturalWidth >= 640);
    outline();
  });
  field.addEventListener("change", onBox);

  let start = null;
  const pixel = (event) => {
    const shown = picture.getBoundingClientRect();
    const within = (offset, length, pixels) => Math.round(Math.min(Math.max(offset / length, 0), 1) * pixels);
    return [
      within(event.clientX - shown.left, shown.width, picture.naturalWidth),
      within(event.clientY - shown.top, shown.height, picture.naturalHeight),
    ];
  };
  const drag = (event) => {
    const end = pixel(event), sides = end.map((own, axis) => Math.abs(own - start[axis]));
    field.value = Math.min(...sides) < 4 ? "" : [...end.map((own, axis) => Math.min(own, start[axis])), ...sides];
    outline();
  };
  canvas.addEventListener("pointerdown", (event) => {
    if (!canvas.classList.contains("drawable")) return;
    start = pixel(event);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => start && drag(event));
  canvas.addEventListener("pointerup", (event) => {
    if (!start) return;
    drag(event);
    start = null;
    onBox();
  });
}
