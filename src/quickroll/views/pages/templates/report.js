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
const percent = share => share == null ? "–" : (100 * share).toFixed(1) + "%";
const rate = task => task.n ? task.won / task.n : null;
const outcome = episode => `Episode ${episode.index}: ` +
  (episode.steps ? `${episode.kind} after ${episode.steps} steps` : episode.kind === "error" ? "error" : "not run");

// The table of tasks.
const filters = $("#filters"), body = $("#tasks tbody"), more = $("#rest button");
const hasProgress = !$("[data-sort=progress]").parentElement.hidden;
const names = new Intl.Collator(undefined, {numeric: true});
const orders = {
  name: (one, other) => names.compare(one.name, other.name),
  rate: (one, other) => (rate(one) ?? -1) - (rate(other) ?? -1),
  progress: (one, other) => (one.progress ?? -1) - (other.progress ?? -1),
};
let sorted = tasks, chosen = [];

function row(task) {
  const bar = make("div", {className: "bar", title: `95% interval ${task.interval.join("–")}%`});
  if (task.n) bar.append(make("i", {style: `width:${percent(rate(task))}`}),
                         make("b", {style: `left:${task.interval[0]}%;right:${100 - task.interval[1]}%`}));
  const cells = task.episodes.map((episode, place) => make("button", {
    className: `cell ${episode.kind}${episode.video ? " filmed" : ""}`, title: outcome(episode),
    ariaLabel: outcome(episode), tabIndex: place ? -1 : 0, onclick: () => show(task, episode),
  }));
  if (task.asked > cells.length) cells.push(make("small", {}, `and ${task.asked - cells.length} more`));
  return make("tr", {},
    make("th", {scope: "row"}, make("span", {className: "task"}, ...task.name.split(/(?<=_)/).flatMap(word => [word, make("wbr")])),
         make("small", {}, task.text)),
    make("td", {className: "rate"}, make("span", {className: "strong"}, percent(rate(task))),
         make("span", {className: "quiet"}, ` ${task.won}/${task.n}`), bar),
    make("td", {className: "progress quiet", hidden: !hasProgress}, percent(task.progress)),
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
  const words = filters.words.value.toLowerCase().split(/\s+/), part = filters.part.value;
  chosen = sorted.filter(task => {
    task.words ??= [task.name, task.text, task.story, ...task.parts].join(" ").toLowerCase();
    return words.every(word => task.words.includes(word)) && (!part || task.parts.includes(part)) &&
      (!filters.failing.checked || task.won < task.n);
  });
  body.replaceChildren();
  showMore();
}

const parts = [...new Set(tasks.flatMap(task => task.parts))].sort(names.compare);
filters.part.append(...parts.map(part => make("option", {value: part}, part)));
filters.part.hidden = parts.length < 2 || (parts.length === tasks.length && tasks.every(task => task.parts.length < 2));
filters.hidden = tasks.length < 2;
filters.oninput = refill;
filters.onsubmit = event => event.preventDefault();
more.onclick = showMore;
for (const button of document.querySelectorAll("[data-sort]")) button.onclick = () => {
  const heading = button.parentElement, rising = heading.getAttribute("aria-sort") !== "ascending";
  $("[aria-sort]").removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
  sorted = [...tasks].sort((one, other) => (rising ? 1 : -1) * orders[button.dataset.sort](one, other));
  refill();
};
// Tab reaches each task's episodes once, and the arrow keys move among them.
body.onkeydown = event => {
  const next = {ArrowLeft: event.target.previousElementSibling, ArrowRight: event.target.nextElementSibling}[event.key];
  if (!next?.matches("button")) return;
  event.preventDefault();
  [event.target.tabIndex, next.tabIndex] = [-1, 0];
  next.focus();
};
refill();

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
  const bytes = atob(episode.lines), length = bytes.length / episode.ranges.length;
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
  $("#episode-title").textContent = `${outcome(episode)} · ${task.name}`;
  const facts = {seed: seed + episode.index, progress: episode.progress == null ? null : percent(episode.progress),
                 "summed reward": episode.reward, ...episode.measures};
  $("#facts").textContent = episode.error ??
    Object.entries(facts).filter(([, value]) => value != null).map(fact => fact.join(" ")).join(" · ");
  $("#milestones").replaceChildren(...Object.entries(episode.milestones ?? {}).map(([name, held]) =>
    make("li", {className: held ? "held" : "missed"}, (held ? "" : "never ") + name)));
  $("#charts").replaceChildren(...charts(episode));
  $("#unfilmed pre").textContent = `${replay} ${task.flag} --index=${episode.index}`;
  video.hidden = !episode.video;
  $("#unfilmed").hidden = Boolean(episode.video) || !episode.steps;
  if (episode.video) video.src = episode.video;
  openedAt = performance.now();
  dialog.showModal();
}

video.onerror = () => [video.hidden, $("#unfilmed").hidden] = [true, false];
video.ontimeupdate = () => {
  for (const line of dialog.querySelectorAll("line"))
    for (const end of ["x1", "x2"]) line.setAttribute(end, 100 * video.currentTime / video.duration || 0);
};
dialog.onclose = () => video.pause();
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
  Promise.all(filmed.slice(0, 3).map(episode => loads(episode.video))).then(found => {
    if (found.includes(true)) return;
    for (const episode of filmed) episode.video = null;
    [$("#no-videos").hidden, $("#video-key").hidden] = [false, true];
    refill();
  });
