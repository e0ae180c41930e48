// Gives the video in `player` a frame step and a speed. Frames last different times, which `timing` lists.
function control(player, timing) {
  const video = player.querySelector("video"), controls = player.querySelector(".controls");
  controls.hidden = !timing;
  if (!timing) return;
  const starts = [];
  let ticks = 0;
  for (const [frames, each] of timing.runs)
    for (let frame = 0; frame < frames; frame++, ticks += each) starts.push(ticks / timing.second);
  const stepSeconds = starts.at(-1) / timing.steps;
  const current = () => Math.max(0, starts.findLastIndex(start => start <= video.currentTime));
  const tell = () => controls.querySelector(".frame").textContent =
    `frame ${current() + 1} of ${starts.length}, step ${Math.round(starts[current()] / stepSeconds)}`;
  for (const button of controls.querySelectorAll("[data-frames]")) button.onclick = () => {
    video.pause();
    video.loop = false;  // A step to the last frame would otherwise wrap round to the first.
    const frame = Math.min(starts.length - 1, Math.max(0, current() + Number(button.dataset.frames)));
    video.currentTime = starts[frame] + stepSeconds / 4;  // At its very start, rounding may show the frame before.
    tell();
  };
  controls.querySelector("select").onchange = ({target}) =>
    video.playbackRate = video.defaultPlaybackRate = Number(target.value);
  video.ontimeupdate = tell;
  tell();
}
