"""Loading a scene apart from its textures, which are most of its size and which many scenes share."""

from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import mujoco

from quickroll.benchmarks.libero.model_cache import load_model, load_model_again


@dataclass(frozen=True)
class Texture:
    """Called, it loads a model that holds this texture and nothing else. Two of the same image are equal."""

    xml: str
    is_linear: bool  # Its values are drawn as they are, even if its file is marked as sRGB.

    def __call__(self) -> Any:
        model = load_model(self.xml)
        if self.is_linear:  # Only the upload reads this, so the cache holds one model for both ways.
            model.tex_colorspace[:] = mujoco.mjtColorSpace.mjCOLORSPACE_LINEAR
        return model


def load_scene(xml: str, linear_textures: bool) -> tuple[Any, dict[int, Texture]]:
    """The model with one pixel in place of each texture, and the textures by their numbers."""
    root = ElementTree.fromstring(xml)
    textures = {}
    for number, element in enumerate(root.iterfind("asset/texture")):
        image = {name: value for name, value in sorted(element.items()) if name != "name"}
        alone = ElementTree.tostring(ElementTree.Element("texture", image, name="texture"), encoding="unicode")
        textures[number] = Texture(f"<mujoco><asset>{alone}</asset></mujoco>", linear_textures)
        identity = {name: value for name, value in element.items() if name in ("name", "type")}
        element.attrib = identity | {"builtin": "flat", "width": "1", "height": "1"}
    return load_model_again(ElementTree.tostring(root, encoding="unicode")), textures
