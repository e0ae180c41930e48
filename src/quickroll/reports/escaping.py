"""Keeping users' text as text in Markdown, LaTeX and spreadsheets, and in the terminal that may show those."""

import re
import unicodedata

from quickroll.interfaces.notices import printable

FORMULA_STARTS = ("=", "+", "-", "@")
LATEX = {letter: f"\\{letter}" for letter in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "*": "{*}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "–": "--",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "−": "$-$",
    "†": r"$^\dagger$",
    "§": r"$^\S$",
    "‡": r"$^\ddagger$",
    "—": "---",
    "\N{LEFT SINGLE QUOTATION MARK}": "`",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "“": "``",
    "”": "''",
    "…": r"\ldots{}",
    "×": r"$\times$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "→": r"$\rightarrow$",
    "°": r"$^\circ$",
}
GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi psi omega"
LATEX |= {
    unicodedata.lookup(f"greek {case} letter {name.replace('mb', 'm')}"): f"$\\{name}$"
    for case, names in (("small", GREEK), ("capital", "Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"))
    for name in names.split()
}
LATEX |= {small: f"$_{n}$" for n, small in enumerate("₀₁₂₃₄₅₆₇₈₉")}
LATEX |= {small: f"$^{n}$" for n, small in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")}


def escape_formula(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    return f"'{printable(cell)}" if cell.lstrip().startswith(FORMULA_STARTS) else printable(cell)


def escape_markdown(text: str) -> str:
    """For Markdown."""
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", printable(" ".join(text.split())))


def escape_latex(text: str) -> str:
    """Plain LaTeX has no alphabets but Latin and Greek, so other letters go by their code points."""
    letters = (
        letter for letter in unicodedata.normalize("NFD", " ".join(text.split())) if not unicodedata.combining(letter)
    )
    parts = re.split("(?<=-)(?=-)", "".join(letters))  # Two hyphens would become a dash.
    return "{}".join("".join(map(_letter_in_latex, part)) for part in parts)


def _letter_in_latex(letter: str) -> str:
    return LATEX.get(letter) or (letter if " " <= letter <= "~" else f"U+{ord(letter):04X}")
