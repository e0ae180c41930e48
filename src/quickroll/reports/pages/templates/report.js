"use strict";
const $ = selector => document.querySelector(selector);
const {tasks, replay, seed} = JSON.parse($("#data").textContent);
const ROWS_AT_ONCE = 150, CELLS_AT_ONCE = 4000, DOUBLE_CLICK_MS = 700;

// Children that are strings go in as text, so nothing of a run's becomes markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}
const percent = share => (100 * share).toFixed(1) + "%";
const breakable = name => name.split(/(?<=_)/).flatMap(word => [word, make("wbr")]);
const outcome = episode => `Episode ${episode.index}: ` + (episode.steps ?
  `${episode.words ?? episode.kind} after ${episode.steps} step${episode.steps > 1 ? "s" : ""}` :
  episode.kind === "error" ? "error" : "not run");

// The table of tasks.
const filters = $("#filters"), body = $("#tasks tbody"), more = $("#rest button");
const sortButtons = [...document.querySelectorAll("[data-sort]")];
const names = new Intl.Collator(undefined, {numeric: true});
let order = {by: "0", rising: true}, sorted = [], chosen = [];

function row(task) {
  const bar = make("div", {className: "bar", title: task.uncertainty});
  const [value, low, high] = task.bar;
  if (value != null) bar.append(make("i", {style: `width:${value}%`}));
  if (low != null) bar.append(make("b", {style: `left:${low}%;right:${100 - high}%`}));
  const cells = task.episodes.map(episode => make("button", {
    className: `cell ${episode.kind}${episode.video ? " filmed" : ""}`, title: outcome(episode),
    style: episode.fill == null ? "" : `--level:${episode.fill}%`,
    ariaLabel: outcome(episode), tabIndex: -1, onclick: () => openEpisode(`#${task.id}-${episode.index}`),
  }));
  if (task.asked > cells.length) cells.push(make("small", {}, `and ${task.asked - cells.length} more`));
  const beside = task.scores.slice(1).map((score, place) =>
    make("td", {className: "side quiet"}, make("span", {className: "narrow"}, sortButtons[place + 2].dataset.name + " "), score));
  return make("tr", {},
    make("th", {scope: "row"}, make("span", {className: "task"}, ...breakable(task.name)), make("small", {}, task.text)),
    make("td", {className: "rate"}, make("span", {className: "strong"}, task.scores[0]),
         make("span", {className: "quiet"}, ` ${task.count}`), bar),
    ...beside,
    make("td", {className: "episodes"}, make("div", {className: "grid"}, ...cells),
         make("p", {className: "story", hidden: !task.story}, task.story)));
}

function showMore() {
  let cells = 0;
  for (const task of chosen.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE)) {
    body.append(row(task));
    if ((cells += task.episodes.length) > CELLS_AT_ONCE) break;
  }
  const shown = body.rows.length;
  more.hidden = shown === chosen.length;
  $("#rest span").textContent = shown === tasks.length ? "" :
    `${shown.toLocaleString()} of ${tasks.length.toLocaleString()} tasks` +
    (shown < chosen.length && chosen.length < tasks.length ? `; ${chosen.length.toLocaleString()} match` : "");
}

function refill() {
  const words = filters.words.value.toLowerCase().split(/\s+/), part = filters.part.value, {by, rising} = order;
  const value = task => task.values[by] ?? -Number.MAX_VALUE;
  sorted = tasks.toSorted((one, other) =>
    (rising ? 1 : -1) * (by === "name" ? names.compare(one.name, other.name) : value(one) - value(other)));
  chosen = sorted.filter(task => {
    task.words ??= [task.name, task.text, task.story, ...task.parts].join(" ").toLowerCase();
    return words.every(word => task.words.includes(word)) && (!part || task.parts.includes(part)) &&
      (!filters.failing.checked || task.fails) && (!filters.erring.checked || task.errs);
  });
  for (const button of sortButtons) {
    button.parentElement.removeAttribute("aria-sort");
    if (button.dataset.sort !== by) continue;
    button.parentElement.setAttribute("aria-sort", rising ? "ascending" : "descending");
    $("#tasks-title").textContent = "Tasks, " + (
      by === "name" ? "by name" : by === "0" ? `the ${rising ? "worst" : "best"} first` :
      `the ${rising ? "lowest" : "highest"} ${button.dataset.name} first`);
  }
  body.replaceChildren();
  showMore();
  body.querySelector(".cell")?.setAttribute("tabindex", 0);
}

// The filters and the order are kept in the browser's history, so that Back and a reload return to the same table.
function remember() {
  const {words, part, failing, erring} = filters;
  const table = {order, words: words.value, part: part.value, failing: failing.checked, erring: erring.checked};
  history.replaceState({...history.state, table}, "");
}
function change() {
  refill();
  remember();
}

const parts = [...new Set(tasks.flatMap(task => task.parts))].sort(names.compare);
filters.part.append(...parts.map(part => make("option", {value: part}, part)));
filters.part.hidden = parts.length < 2 || (parts.length === tasks.length && tasks.every(task => task.parts.length < 2));
filters.hidden = tasks.length < 2;
filters.oninput = change;
filters.onsubmit = event => event.preventDefault();
more.onclick = showMore;
for (const button of sortButtons) button.onclick = () => {
  order = {by: button.dataset.sort, rising: order.by !== button.dataset.sort || !order.rising};
  change();
};
// The whole table is one tab stop, and the arrow keys move among its episodes.
body.onkeydown = event => {
  const cell = event.target, own = cell.closest("tr");
  const place = [...cell.parentElement.children].indexOf(cell);
  const inRow = other => other?.querySelectorAll(".cell")[place] ?? other?.querySelector(".cell:last-of-type");
  const next = {ArrowLeft: cell.previousElementSibling, ArrowRight: cell.nextElementSibling,
                ArrowUp: inRow(own.previousElementSibling), ArrowDown: inRow(own.nextElementSibling)}[event.key];
  if (event.altKey || !next?.matches("button")) return;
  event.preventDefault();
  next.focus();
};
body.addEventListener("focusin", ({target}) => {
  body.querySelector("[tabindex='0']").tabIndex = -1;
  target.tabIndex = 0;
});
if (history.state?.table) {
  const {part, failing, erring} = history.state.table;
  ({order, words: filters.words.value} = history.state.table);
  filters.part.value = parts.includes(part) ? part : "";
  filters.failing.checked = failing;
  filters.erring.checked = erring && tasks.some(task => task.errs);  // The run may have been finished since.
}
refill();

// Paper has no filter and no button for more, so it gets every task.
let onScreen = null;
onbeforeprint = () => {
  onScreen ??= [...body.rows];
  body.replaceChildren(...sorted.map(row));
};
onafterprint = () => {
  body.replaceChildren(...onScreen ?? body.rows);
  onScreen = null;
};

// One episode.
const dialog = $("dialog"), video = $("dialog video");
let openedAt = 0;

function chart(title, lines, low, high) {
  const draw = (tag, attributes) => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const name in attributes) element.setAttribute(name, attributes[name]);
    return element;
  };
  const picture = draw("svg", {viewBox: "0 -4 100 108", preserveAspectRatio: "none", role: "img", "aria-label": title});
  picture.append(...lines.map((points, place) => draw("polyline", {
    points: points.map(([time, value]) => `${100 * time},${100 - 100 * (value - low) / (high - low || 1)}`).join(" "),
    stroke: lines.length > 1 ? `hsl(${360 * place / lines.length} 65% 48%)` : "var(--success)",
  })), draw("line", {y1: -4, y2: 104}));
  const key = lines.length < 2 ? [] :
    lines.map((_, place) => make("b", {style: `color:hsl(${360 * place / lines.length} 65% 48%)`}, ` ${place}`));
  const caption = make("figcaption", {}, make("span", {}, title, ...key), make("span", {className: "quiet"}, `${low} to ${high}`));
  return make("figure", {}, caption, picture);
}

function charts(episode) {
  if (!episode.steps) return [];
  if (!episode.lines) return [make("p", {className: "quiet"}, "This page has no room for this episode's charts.")];
  const bytes = atob(episode.lines.split(",")[1]), length = bytes.length / episode.ranges.length;
  const [reward, ...actions] = episode.ranges.map(([low, high], line) => Array.from({length}, (_, place) =>
    [place / (length - 1 || 1), low + (high - low) * bytes.charCodeAt(line * length + place) / 255]));
  const progress = [[0, 0]], ends = episode.ranges.slice(1).flat();
  for (const [step, share] of [...episode.rises, [episode.steps, episode.progress]])
    progress.push([step / episode.steps, progress.at(-1)[1]], [step / episode.steps, share]);
  return [
    ...episode.progress == null ? [] : [chart("Best progress", [progress], 0, 1)],
    chart("Reward", [reward], ...episode.ranges[0]),
    chart("Actions", actions, Math.min(...ends), Math.max(...ends)),
  ];
}

function show(task, episode) {
  $("#episode-title .task").replaceChildren(...breakable(task.name));
  $("#episode-title small").textContent = outcome(episode);
  $("#instruction").textContent = task.text;
  const facts = {seed: seed + episode.index, progress: episode.progress == null ? null : percent(episode.progress),
                 ...episode.measures};
  $("#facts").textContent = episode.error ??
    Object.entries(facts).filter(([, value]) => value != null).map(fact => fact.join(" ")).join(" · ");
  $("#milestones").replaceChildren(...Object.entries(episode.milestones ?? {}).map(([name, held]) =>
    make("li", {className: held ? "held" : "missed"}, (held ? "" : "never ") + name)));
  $("#charts").replaceChildren(...charts(episode));
  showVideo(task, episode, episode.video);
  video.onerror = () => showVideo(task, episode, null);
  openedAt = performance.now();
  if (!dialog.open) dialog.showModal();
}

function showVideo(task, episode, film) {
  video.wanted = null;
  const timing = film?.timing, isSparse = timing?.frames <= episode.steps;
  video.hidden = !film;
  video.loop = true;
  if (film) load(video, film.address);
  control($("#player .controls"), [{video, timing, label: $("#player .frame")}]);
  $("#unfilmed").hidden = !episode.steps || (film && !isSparse);
  $("#unfilmed p").textContent = isSparse ?
    `This video has ${timing.frames} frames for ${episode.steps} steps. This command films every step:` :
    "This episode has no video here. This command makes one:";
  $("#unfilmed pre").textContent = `${replay} ${task.flag} --index=${episode.index}${isSparse ? timing.flag : ""}`;
}

video.addEventListener("timeupdate", () => {
  for (const line of dialog.querySelectorAll("line"))
    for (const end of ["x1", "x2"]) line.setAttribute(end, 100 * video.currentTime / video.duration || 0);
});

// An open episode has an address of its own. So it can be linked to, and Back closes it.
let goingBack = Promise.resolve();
function addressed() {
  const [, id, index] = location.hash.match(/^#(.+)-(\d+)$/) ?? [], task = tasks.find(task => task.id === id);
  const episode = task?.episodes.find(episode => episode.index === Number(index));
  return episode && [task, episode];
}
function follow() {
  const found = addressed();
  if (found) show(...found);
  else dialog.close();
  remember();
}
async function openEpisode(hash) {
  await goingBack;
  if (addressed()) history.replaceState(history.state, "", hash);
  else history.pushState({isOverTable: true}, "", hash);
  follow();
}
onpopstate = follow;
for (const link of document.querySelectorAll("a[href^='#episode-']")) link.onclick = event => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  openEpisode(link.hash);
};
dialog.onclose = () => {
  if (dialog.open) return;  // Another episode has been opened since.
  video.wanted = null;
  video.pause();
  if (!addressed()) return;
  if (!history.state?.isOverTable) return history.replaceState(history.state, "", location.href.split("#")[0]);
  goingBack = new Promise(resolve => addEventListener("popstate", resolve, {once: true}));
  history.back();
};
follow();
dialog.addEventListener("click", event => {
  if (event.detail > 1 && performance.now() - openedAt < DOUBLE_CLICK_MS) {  // The rest of the click that opened it.
    event.preventDefault();
    event.stopPropagation();
  } else if (event.target === dialog) dialog.close();
}, true);

// A page that was copied without its folder offers no video. It has lost them if its first few are gone.
const filmed = tasks.flatMap(task => task.episodes).filter(episode => episode.video);
const loads = address => new Promise(resolve =>
  make("video", {preload: "metadata", onloadedmetadata: () => resolve(true), onerror: () => resolve(false), src: address}));
$("#video-key").hidden = !filmed.length;
if (filmed.length && $("footer").dataset.videos === "linked")
  Promise.all(filmed.slice(0, 3).map(episode => loads(episode.video.address))).then(found => {
    if (found.includes(true)) return;
    for (const episode of filmed) episode.video = null;
    [$("#no-videos").hidden, $("#video-key").hidden] = [false, true];
    refill();
  });
