// A browser cannot seek in a video whose server ignores range requests, as `python -m http.server` does.
// So a served video is fetched whole, and played from memory.
async function load(video, address) {
  video.wanted = address;
  URL.revokeObjectURL(video.src);
  video.removeAttribute("src");
  video.load();
  const isServed = location.protocol.startsWith("http") && !address.startsWith("data:");
  const whole = isServed && await fetch(address).then(reply => reply.blob()).catch(() => null);
  if (video.wanted === address) video.src = whole ? URL.createObjectURL(whole) : address;
}

// Gives some videos one speed, and steps through them together, so that they show the same step of their episodes.
// Each of `films` has a `video`, a `label` for its place, and a `timing`, since frames last different times.
function control(controls, films) {
  const tracks = films.filter(film => film.timing).map(({video, label, timing}) => {
    const starts = [];
    let ticks = 0;
    for (const [frames, each] of timing.runs)
      for (let frame = 0; frame < frames; frame++, ticks += each) starts.push(ticks / timing.second);
    const stepSeconds = starts.at(-1) / timing.steps, steps = starts.map(start => Math.round(start / stepSeconds));
    let sought = null;  // While several seeks are under way, the video may give the time of an earlier one.
    const current = () => sought ?? Math.max(0, starts.findLastIndex(start => start <= video.currentTime));
    const tell = () => label.textContent = `frame ${current() + 1} of ${starts.length}, step ${steps[current()]}`;
    const seek = step => {
      video.pause();
      video.loop = false;  // A step to the last frame would otherwise wrap round to the first.
      sought = steps.findLastIndex(one => one <= step);
      // At a frame's very start, rounding may show the one before.
      video.currentTime = starts[sought] + stepSeconds / 4;
      tell();
    };
    video.ontimeupdate = tell;
    video.onseeked = video.onplay = () => { if (!video.seeking) sought = null; };
    tell();
    return {steps, seek, step: () => steps[current()]};
  });
  controls.hidden = !tracks.length;
  const stops = [...new Set(tracks.flatMap(track => track.steps))].sort((one, other) => one - other);
  for (const button of controls.querySelectorAll("[data-frames]")) button.onclick = () => {
    const now = Math.max(...tracks.map(track => track.step()));
    const next = stops[stops.indexOf(now) + Number(button.dataset.frames)] ?? now;
    for (const track of tracks) track.seek(next);
  };
  const speed = controls.querySelector("select");
  speed.onchange = () => films.forEach(({video}) => video.playbackRate = video.defaultPlaybackRate = Number(speed.value));
}
