"""The objects that LIBERO-PRO adds. Each has a model of its own, and otherwise behaves as one of LIBERO's."""

BEHAVES_AS = {
    "stable_hope_objects/{0}/{0}.xml": {
        **dict.fromkeys(("bigger_alphabet_soup", "red_alphabet_soup", "blue_ketchup"), "alphabet_soup"),
        **dict.fromkeys(("bigger_milk", "yellow_milk"), "alphabet_soup"),
        "green_bbq_sauce": "bbq_sauce",
        "green_butter": "butter",
        "green_chocolate_pudding": "chocolate_pudding",
        "green_ketchup": "ketchup",
        "red_cream_cheese": "cream_cheese",
        "red_orange_juice": "orange_juice",
        "red_salad_dressing": "salad_dressing",
        "yellow_cookies": "cookies",
        "yellow_tomato_sauce": "tomato_sauce",
    },
    "stable_scanned_objects/{0}/{0}.xml": {
        **dict.fromkeys(("black_bowl", "yellow_bowl"), "akita_black_bowl"),
        **dict.fromkeys(("bigger_akita_black_bowl", "red_akita_black_bowl"), "akita_black_bowl"),
        "red_basket": "basket",
        "red_ramekin": "glazed_rim_porcelain_ramekin",
        "yellow_plate": "plate",
    },
    "turbosquid_objects/{0}/{0}.xml": {
        "brown_rack": "wine_rack",
        "red_yellow_book": "yellow_book",
        "white_bottle": "wine_bottle",
        "white_porcelain_mug": "porcelain_mug",
        "yellow_desk_caddy": "desk_caddy",
        "yellow_moka_pot": "moka_pot",
    },
    "articulated_objects/{0}.xml": {"yellow_cabinet": "wooden_cabinet", "yellow_stove": "flat_stove"},
}
MISSPELT = {"white_white_porcelain_mug": "white_porcelain_mug"}  # In one published task.


def added_objects(types: list[str]) -> dict[str, tuple[str, str, str]]:
    """For those that LIBERO lacks: the name of the model, its file, and the type that it behaves as."""
    return {
        written: (name, f"assets/{file.format(name)}", plain[name])
        for written in types
        for file, plain in BEHAVES_AS.items()
        if (name := MISSPELT.get(written, written)) in plain
    }
