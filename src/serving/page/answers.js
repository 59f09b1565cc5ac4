// Giving, changing and undoing answers, and the view that lists them.

import { $, ask, copyOf, read, say } from "./common.js";

const undoable = [];
const renumbered = new Map(); // An answer that an undo has given again has a new number.
const current = (number) => (renumbered.has(number) ? current(renumbered.get(number)) : number);
let queue = Promise.resolve();

// Keys may come faster than the server answers, so changes wait their turn.
function inTurn(work) {
  queue = queue.then(work).catch((error) => say(`Not stored. ${error.message}`, true)).then(() => {
    $("#undo").hidden = !undoable.length;
    return countAnswers();
  }).catch(() => {});
}

async function change(pair, older, same) {
  const number = same === null ? null : await read("answers", "POST", { ...pair, same });
  const step = { pair, older, number };
  undoable.push(step);
  for (const answer of older) await ask(`answers/${answer.number}`, "DELETE");
  return number === null ? [] : [{ number, same }];
}

// `pair` holds the fields that name both sides. The answer replaces those that `match` has.
export function answer(pair, match, same, then) {
  inTurn(async () => {
    if (match.answers.length !== 1 || match.answers[0].same !== same) {
      match.answers = await change(pair, match.answers, same);
    }
    then();
  });
}

export function undo(then) {
  inTurn(async () => {
    if (!undoable.length) return;
    const { pair, older, number } = undoable.at(-1);
    for (const own of older) renumbered.set(own.number, await read("answers", "POST", { ...pair, same: own.same }));
    undoable.pop();
    if (number !== null) await ask(`answers/${current(number)}`, "DELETE");
    await then();
  });
}

export async function countAnswers() {
  const all = await read("answers"), disputed = all.filter((own) => own.disputed).length;
  $("#answers-link").textContent = `Answers (${all.length}${disputed ? `, ${disputed} contradict` : ""})`;
  return all;
}

export function answerCard(own, then) {
  const card = copyOf("#answer");
  card.querySelectorAll("a").forEach((link, side) => {
    const id = side ? own.second : own.first;
    link.href = `/?sighting=${id}`;
    $("img", link).src = `images/${id}`;
  });
  card.classList.toggle("disputed", own.disputed);
  $(".verdict", card).textContent = `${own.same ? "Same" : "Different"} vehicle${own.disputed ? ": contradicted" : ""}`;
  $("button", card).onclick = () => inTurn(async () => {
    // An uploaded photograph goes with its last answer, so an undo must be able to bring it back.
    const first = own.uploaded ? { image: await (await ask(`images/${own.first}`)).blob() } : { first: own.first };
    await change({ ...first, second: own.second }, [own], null);
    await then();
  });
  return card;
}
