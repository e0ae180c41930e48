"""Loading a scene apart from its textures, which are most of its size and which many scenes share."""

from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

from quickroll.benchmarks.libero.model_cache import load_model


@dataclass(frozen=True)
class Texture:
    """Called, it loads a model that holds this texture and nothing else. Two of the same image are equal."""

    xml: str

    def __call__(self) -> Any:
        return load_model(self.xml)


def load_scene(xml: str) -> tuple[Any, dict[int, Texture]]:
    """The model with one pixel in place of each texture, and the textures by their numbers."""
    root = ElementTree.fromstring(xml)
    textures = {}
    for number, element in enumerate(root.iterfind("asset/texture")):
        image = {name: value for name, value in sorted(element.items()) if name != "name"}
        alone = ElementTree.tostring(ElementTree.Element("texture", image, name="texture"), encoding="unicode")
        textures[number] = Texture(f"<mujoco><asset>{alone}</asset></mujoco>")
        identity = {name: value for name, value in element.items() if name in ("name", "type")}
        element.attrib = identity | {"builtin": "flat", "width": "1", "height": "1"}
    return load_model(ElementTree.tostring(root, encoding="unicode")), textures
