"""A real model server of vla-eval's, on loopback: python vla_eval_server.py PORT ACTION_SIZE PARAMETERS_AS_JSON

Its actions name their episode and step. It notes each call of its model and each episode's end in served.jsonl.
If a file named "mute" or "echo" exists, it leaves out or repeats one reply, and removes the file.
"""

import json
import sys
from pathlib import Path

import anyio
import numpy as np
from vla_eval.model_servers.predict import PredictModelServer
from vla_eval.model_servers.serve import serve_async

CHUNK = 3


def note(**entry):
    with Path("served.jsonl").open("a") as file:
        print(json.dumps(entry), file=file)


def taken(name):
    found = Path(name).exists()
    Path(name).unlink(missing_ok=True)
    return found


class Model(PredictModelServer):
    def get_observation_params(self):
        return json.loads(sys.argv[3])

    async def on_episode_start(self, config, ctx):
        indices[ctx.session_id] = config["task"]["episode_idx"]
        await super().on_episode_start(config, ctx)

    async def on_episode_end(self, result, ctx):
        note(ended=indices.pop(ctx.session_id), result=result)
        await super().on_episode_end(result, ctx)

    async def on_observation(self, obs, ctx):
        if ctx.step == 2 and taken("mute"):
            return
        await super().on_observation(obs, ctx)
        if ctx.step == 2 and taken("echo"):
            await ctx.send_action({"actions": np.ones(int(sys.argv[2]))})

    def predict(self, obs, ctx):
        states = {name: value.tolist() for name, value in obs.items() if "state" in name}
        images = {name: image.shape for name, image in obs["images"].items()}
        sums = {name: int(image.sum()) for name, image in obs["images"].items()}
        note(images=images, sums=sums, text=obs["task_description"], together=len(indices), **states)
        if Path("broken").exists():
            raise RuntimeError("the model broke")
        actions = np.full((CHUNK, int(sys.argv[2])), 0.25)
        actions[:, 0], actions[:, 1] = indices[ctx.session_id] / 100, (ctx.step + np.arange(CHUNK)) / 100
        return {"actions": actions}


indices = {}
anyio.run(serve_async, Model(chunk_size=CHUNK), "127.0.0.1", int(sys.argv[1]))
