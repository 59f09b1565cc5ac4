// The address holds the view, the sighting and the filters. Only an uploaded photograph lives in the page alone.

import { answer, answerCard, countAnswers, undo } from "./answers.js";
import { $, ask, caption, copyOf, moment, place, read, say } from "./common.js";
import { croppedQuery, outline, watchPhotos } from "./photo.js";

const PAGE = 24;
const filters = $("#filters"), cards = $("#cards"), dialog = $("#compare");
const address = () => new URLSearchParams(location.search);
let status = null, photo = null, top = PAGE, turn = 0, compared = null, failed = false;

function go(parameters) {
  history.pushState(null, "", `/?${parameters}`.replace(/\?$/, ""));
  top = PAGE;
  return show();
}

function filtered(more = {}) {
  const kept = [...address()].filter(([name]) => name in filters.elements);
  return new URLSearchParams([...kept, ...Object.entries(more)]);
}

function search(format) {
  const options = filtered({ top, format });
  if (!photo) return ask(`sightings/${encodeURIComponent(address().get("sighting"))}/matches?${options}`);
  return ask(`search?${options}`, "POST", { images: photo, box: $("#box").value });
}

async function show() {
  const own = ++turn, sighting = address().get("sighting"), isReview = address().get("view") === "answers";
  const isSearch = !isReview && Boolean(photo || sighting);
  $("#heading").textContent = isReview ? "Answers" : isSearch ? "Nearest passes" : "Latest sightings";
  $("#query").hidden = $("#csv").hidden = !isSearch;
  $("#box-field").hidden = !photo;
  $("#save").hidden = !(filters.hidden = isReview);
  $("#canvas").classList.toggle("drawable", Boolean(photo));
  if (isSearch && !photo) $("#query-image").src = `images/${encodeURIComponent(sighting)}`;
  for (const field of filters.elements) {
    const value = address().get(field.name) ?? "";
    if (field !== document.activeElement) field.value = field.type === "datetime-local" ? value.replace(zone(), "") : value;
  }
  outline();
  cards.ariaBusy = true;
  say(status?.ready ? "Loading…" : "The gallery is being indexed. Results will appear here by themselves.");
  try {
    const [items, note] = await (isReview ? reviewed() : isSearch ? found(sighting) : latest());
    if (own !== turn) return;
    const focused = [...cards.children].indexOf(document.activeElement.closest(".card"));
    cards.replaceChildren(...items.slice(0, top));
    cards.children[Math.min(focused, cards.children.length - 1)]?.querySelector("a").focus({ preventScroll: true });
    $("#more").hidden = items.length < top;
    if (status?.ready || items.length) say(note);
    failed = false;
  } catch (error) {
    if (own !== turn) return;
    cards.replaceChildren();
    $("#more").hidden = $("#csv").hidden = failed = true;
    say(error.message, true);
  }
  cards.ariaBusy = false;
}

function nothing() {
  if (status?.images) return "No pass is at that camera and time. Widen the filters.";
  return "The gallery is empty. Add crops of vehicles to it, or cut them from video with extract. They will appear here.";
}

async function latest() {
  const sightings = await read(`sightings?${filtered({ top })}`);
  return [sightings.map((own) => card(own)), sightings.length ? "Click a vehicle to see where else it passed." : nothing()];
}

async function found(sighting) {
  const pair = photo ? { image: photo, box: $("#box").value } : { first: sighting };
  const matches = await (await search("page")).json();
  const frames = photo ? [] : await read(`sightings/${sighting}/frames`).catch(() => []);
  const query = frames.find((own) => own.id === sighting);
  $("#query-caption").textContent = photo ? photo.name : query ? caption(query) : "";
  let note = "No sure match. The vehicle may still be among these.";
  if (matches.some((own) => own.same_vehicle)) note = "Those marked sure stand out from this gallery's look-alikes.";
  if (matches[0]?.same_vehicle === null) note = status?.no_verdict ?? "";
  if (photo && !pair.box && $("#canvas").classList.contains("frame")) note += " If this is a whole frame, draw a box on it.";
  return [matches.map((own) => card(own, { ...pair, second: own.id })), matches.length ? note : nothing()];
}

async function reviewed() {
  const all = (await countAnswers()).reverse();
  const disputed = all.filter((own) => own.disputed).sort((one, other) => one.vehicle - other.vehicle);
  let note = "To learn from them, save the manifest and run: python -m rvsl.train data=manifest data.root=labels.csv";
  if (disputed.length) note = "The answers in red contradict each other, and give no labels. Withdraw the wrong one.";
  if (!all.length) note = "There are none yet. Search for a vehicle, and mark the results as same or different.";
  const shown = [...disputed, ...all.filter((own) => !own.disputed)].slice(0, top);
  return [shown.map((own) => answerCard(own, show)), note];
}

function card(sighting, pair) {
  const item = copyOf("#card");
  $("a", item).href = `/?${filtered({ sighting: sighting.id })}`;
  Object.assign($("img", item), { src: `images/${sighting.id}`, alt: `Search with ${place(sighting)}` });
  $(".where", item).textContent = $(".where", item).title = place(sighting);
  $(".when", item).textContent = moment(sighting);
  if (!pair) {
    $(".choices", item).remove();
    return item;
  }
  const verdict = sighting.same_vehicle === null ? "Distance" : sighting.same_vehicle ? "Sure match," : "Not sure,";
  $(".verdict", item).textContent = `${verdict} ${sighting.distance.toFixed(2)}`;
  item.classList.toggle("sure", Boolean(sighting.same_vehicle));
  item.sighting = sighting;
  item.answer = (same) => answer(pair, sighting, same, () => {
    mark(item, sighting);
    if (dialog.open) mark(dialog, compared.sighting);
  });
  mark(item, sighting);
  return item;
}

function mark(element, sighting) {
  for (const button of element.querySelectorAll("[data-same]")) {
    button.ariaPressed = sighting.answers.some((own) => String(own.same) === button.dataset.same);
  }
}

async function compare(item) {
  const { sighting } = (compared = item);
  $("#compare-title").textContent = caption(sighting);
  $("#compare-query").src = croppedQuery();
  mark(dialog, sighting);
  $("#frames").replaceChildren();
  if (!dialog.open) dialog.showModal();
  const frames = await read(`sightings/${sighting.id}/frames`).catch(() => [sighting]);
  if (compared !== item) return;
  $("#frames").replaceChildren(...frames.map((frame) => {
    const figure = document.createElement("figure");
    figure.append(
      Object.assign(new Image(), { src: `images/${frame.id}`, alt: "A frame of the pass" }),
      Object.assign(document.createElement("figcaption"), { className: "quiet", textContent: moment(frame) }),
    );
    return figure;
  }));
}

const zone = () => status?.example_time.match(/(?<=[T ].*)(Z|[+-]\d\d(:?\d\d)?)$/i)?.[0] ?? "";

async function poll() {
  const before = status, wasDown = $("#trouble").dataset.down;
  try {
    status = await read("status");
    const { images, waiting, embedded, ready, cameras, example_time: time, skipped } = status;
    const indexing = waiting ? `Indexing: ${waiting.toLocaleString()} to go. ` : ready ? "" : "Indexing… ";
    $("#status").textContent = `${indexing}${images.toLocaleString()} images. ${status.model}.`;
    Object.assign($("#progress"), { hidden: !indexing, max: embedded + waiting || 1, value: embedded });
    Object.assign($("#trouble"), { hidden: !status.error, textContent: status.error }).dataset.down = "";
    $("#skipped").hidden = !skipped.length;
    $("#skipped ul").replaceChildren(...skipped.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
    const { cameras: choice, after, before: until } = filters.elements;
    if (String(before?.cameras) !== String(cameras)) {
      choice.replaceChildren(new Option("All cameras", ""), ...cameras.map((name) => new Option(name, name)));
      choice.value = address().get("cameras") ?? "";
    }
    choice.parentElement.hidden = !cameras.length;
    for (const field of [after, until]) {
      const type = isNaN(time) ? "datetime-local" : "number";
      if (field.type !== type) Object.assign(field, { type, placeholder: "seconds" });
      field.parentElement.hidden = !time;
    }
    // A search stays as it is while someone works through it.
    const grew = before?.newest !== status.newest || before.images !== images;
    if (before?.ready !== ready || (wasDown && failed) || (grew && $("#query").hidden)) {
      show();
      countAnswers().catch(() => {});
    }
  } catch (error) {
    Object.assign($("#trouble"), { hidden: false, textContent: error.message }).dataset.down = "yes";
  }
  setTimeout(poll, 1500);
}

async function undoAndShow() {
  const index = [...cards.children].indexOf(compared);
  await show();
  if (dialog.open && cards.children[index]) await compare(cards.children[index]);
}

addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/']"), button = event.target.closest("button");
  const item = dialog.open ? compared : event.target.closest(".card");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    photo = null;
    scrollTo(0, 0);
    go(new URL(link.href).searchParams).then(() => $("a", cards)?.focus({ preventScroll: true }));
  } else if (button?.dataset.same) item.answer(button.dataset.same === "true");
  else if (button?.classList.contains("open")) compare(item);
});

addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=file]), select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase(), item = dialog.open ? compared : document.activeElement.closest(".card");
  const move = (next) => next && (dialog.open ? compare(next) : $("a", next).focus());
  if (key === "arrowright") move(item ? item.nextElementSibling : cards.firstElementChild);
  else if (key === "arrowleft") move(item?.previousElementSibling);
  else if (key === "u") undo(undoAndShow);
  else if (key === "c" && item?.sighting) compare(item);
  else if ((key === "s" || key === "d") && item?.sighting && !event.repeat) {
    item.answer(key === "s");
    move(item.nextElementSibling);
  }
});

filters.addEventListener("submit", (event) => event.preventDefault());
filters.addEventListener("change", ({ target: field }) => {
  const parameters = address();
  parameters.set(field.name, field.value + (field.type === "datetime-local" ? zone() : ""));
  if (!field.value) parameters.delete(field.name);
  go(parameters);
});
addEventListener("popstate", () => {
  photo = null;
  show();
});
dialog.addEventListener("close", () => $("a", compared).focus());
$("#close").onclick = () => dialog.close();
$("#undo").onclick = () => undo(undoAndShow);
$("#more").onclick = () => {
  top += PAGE;
  show();
};
$("#csv").onclick = () => search("csv").then(async (reply) => {
  const href = URL.createObjectURL(await reply.blob());
  Object.assign(document.createElement("a"), { href, download: "matches.csv" }).click();
}).catch((error) => say(error.message, true));

watchPhotos((file) => {
  URL.revokeObjectURL($("#query-image").src);
  $("#query-image").src = URL.createObjectURL((photo = file));
  $("#box").value = "";
  scrollTo(0, 0);
  go(filtered());
}, show);
poll();
