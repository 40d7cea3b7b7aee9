// The server holds all state. This page shows it, and sets the user's words only ever as text.

const POLL_MILLISECONDS = 1000;
const RANDOM_ROWS = 20; // that the button adds where no number of them would halve the interval
const ARROWS = { ArrowLeft: "←", ArrowRight: "→" };

const $ = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;
const plain = (name) => name.normalize("NFD").replace(/\p{M}/gu, "").replaceAll("_", " ").toLowerCase();

const file = await (await fetch("file")).json();
const startsAClass = (key) => file.classes.some((name) => name.startsWith(key));
const hasDigitKeys = file.classes.length < 10 && !file.classes.some((name) => /^\d/.test(name));
let state = null;
let refusal = "";
let isWaiting = false;
let matches = [];
let selected = -1;

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function classButton(name, key) {
  const button = element("button", name);
  if (key) button.append(" ", element("kbd", key));
  button.onclick = () => answer(name);
  return button;
}

// Talking to the server

async function send(action, body) {
  if (isWaiting) return;
  isWaiting = true;
  try {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const reply = await (await fetch(action, request)).json();
    refusal = reply.problem ?? "";
    show(reply);
  } catch {
    refusal = "pllkit did not reply, so that may not be saved. All earlier answers are. Run the same command to go on.";
    show(state);
  }
  isWaiting = false;
}

async function poll() {
  try {
    const polled = await (await fetch("state")).json();
    if (!isWaiting) show(polled); // or the next row would show while its keys are still ignored
  } catch {
    // The next answer will say so.
  }
  if (!state?.summary) setTimeout(poll, POLL_MILLISECONDS);
}

function answer(name) {
  if (!state.question || isWaiting) return;
  $("search").value = ""; // now, so that what is typed for the next row is kept
  send("answer", { row: state.question.row, answer: name });
}

function undo() {
  if (state.last) send("undo", { row: state.last.row });
}

async function finish() {
  $("finish").textContent = "Writing…";
  await send("finish", {});
  $("finish").textContent = "Finish";
}

// Showing the state

function show(next) {
  if (state && (next.step < state.step || state.summary)) return;
  const isNewStep = next.step !== state?.step;
  state = next;
  $("problem").textContent = [refusal, ...state.messages].join(" ").trim();
  $("problem").hidden = !$("problem").textContent;
  $("review").hidden = $("finish").hidden = Boolean(state.summary);
  $("finished").hidden = !state.summary;
  $("summary").textContent = state.summary?.join("\n");
  showResult(state.result);
  if (isNewStep) showQuestion(state.question);
}

function showQuestion(question) {
  $("answered").textContent = `${state.answered} answered`;
  $("undo").disabled = !state.last;
  $("last").textContent = state.last ? `“${state.last.answer}”` : "";
  $("all-done").hidden = Boolean(question);
  $("question").hidden = $("other").hidden = $("unsure").hidden = !question;
  if (!question) return;

  const [stage, about] = {
    contested: ["Contested row", `${state.due.contested} to go. One of these two, or any class below?`],
    random: ["Random row", `${state.due.random} to go. No guess is shown, since your answer measures the labels.`],
    useful: ["Doubtful row", "pllkit's guess is on the left. Stop whenever you like."],
  }[question.mark];
  $("stage").replaceChildren(element("b", stage), " · ", about);
  $("row").dataset.row = question.row;
  $("row").scrollTop = 0;
  $("text").textContent = question.text;
  $("fields").replaceChildren(...question.fields.flatMap(([name, cell]) => [element("dt", name), element("dd", cell)]));
  $("image").hidden = !question.has_image;
  $("image").removeAttribute("src"); // or the last row's image would stay until this one has come
  if (question.has_image) $("image").src = `image/${question.row}`;
  $("offered").hidden = !question.offered.length;
  $("offered").replaceChildren(...question.offered.map((name, place) => classButton(name, Object.values(ARROWS)[place])));
  search();
  $("search").focus({ preventScroll: true });
}

function showResult(result) {
  const isMeasured = result.accuracy !== null;
  $("refitting").hidden = !state.refitting;
  $("suggestions").textContent = result.suggestions;
  $("accuracy").textContent = isMeasured ? result.interval.map(percent).join(" to ") : "";
  $("interval").textContent = isMeasured
    ? `of the other labels are right, with 95% confidence. The estimate is ${percent(result.accuracy)},`
      + ` from ${result.drawn} random ${result.drawn === 1 ? "row" : "rows"}.`
    : "Random rows will measure how many labels are right.";
  $("to-halve").textContent = result.to_halve
    ? `About ${result.to_halve} more random rows would halve the interval.`
    : isMeasured ? "The file has too few rows left to halve the interval." : "";
  $("random").hidden = !state.question || state.due.random > 0;
  $("random").textContent = `Ask me ${result.to_halve ?? RANDOM_ROWS} more random rows`;
}

// Finding a class

function search() {
  const typed = plain($("search").value).trim();
  const words = typed.split(/\s+/);
  const fits = (name) => [name === typed, name.startsWith(typed), name.includes(` ${typed}`), true]; // the best first
  const rank = (name) => fits(plain(name)).indexOf(true);
  matches = file.classes.filter((name) => words.every((word) => plain(name).includes(word)));
  matches.sort((first, second) => rank(first) - rank(second));
  const buttons = matches.map((name, place) => classButton(name, hasDigitKeys && !typed && `${place + 1}`));
  buttons.forEach((button, place) => Object.assign(button, { id: `class-${place}`, role: "option", tabIndex: -1 }));
  $("classes").replaceChildren(...(buttons.length ? buttons : ["No class has that name."]));
  select(typed ? 0 : -1);
}

function select(place) {
  selected = Math.min(place, matches.length - 1);
  [...$("classes").children].forEach((button, own) => button.setAttribute("aria-selected", own === selected));
  $("search").setAttribute("aria-activedescendant", selected < 0 ? "" : `class-${selected}`);
  $("classes").children[selected]?.scrollIntoView({ block: "nearest" });
}

// The answer that one key gives while nothing is typed.
function shortcut(key) {
  if (key in ARROWS) return state.question?.offered[Object.keys(ARROWS).indexOf(key)];
  if (hasDigitKeys && /^[1-9]$/.test(key)) return file.classes[key - 1];
  return startsAClass(key) ? undefined : { "-": file.other, "?": file.unsure }[key];
}

function onKey(event) {
  if (!state || state.summary || event.isComposing) return;
  const isEmpty = !$("search").value;
  const isCommand = event.ctrlKey || event.metaKey || event.altKey;
  const inSearch = event.target === $("search");
  let action = null;
  if (isCommand) action = isEmpty && event.key === "z" && undo;
  else if (isEmpty && shortcut(event.key) !== undefined) action = () => answer(shortcut(event.key));
  else if (inSearch && event.key === "Enter" && selected >= 0) action = () => answer(matches[selected]);
  else if (inSearch && event.key === "ArrowDown") action = () => select(selected + 1);
  else if (inSearch && event.key === "ArrowUp") action = () => select(Math.max(selected - 1, 0));
  else if (/^\S$/u.test(event.key)) $("search").focus();
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || ["ArrowDown", "ArrowUp"].includes(event.key)) action(); // a held key must not answer unseen rows
}

document.title = `${file.title} · pllkit review`;
$("title").textContent = file.title;
$("search").oninput = search;
$("other").onclick = () => answer(file.other);
$("unsure").onclick = () => answer(file.unsure);
$("other").querySelector("kbd").hidden = startsAClass("-");
$("unsure").querySelector("kbd").hidden = startsAClass("?");
$("undo").onclick = undo;
$("random").onclick = () => send("random", { count: state.result.to_halve ?? RANDOM_ROWS });
$("finish").onclick = finish;
document.onkeydown = onKey;
poll();
