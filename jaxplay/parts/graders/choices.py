"""Which option a reply chooses."""

import re

from jaxplay.parts.maths import boxed_answer
from jaxplay.text import after_reasoning
from jaxplay.text.tags import last_tagged

# "A" and "I" before a word are an article and a pronoun, unless that word can follow neither.
_AFTER_A_NAME = (
    "and or as because since given for from with by in on at of to if but so which where when whereas while that is "
    "due based according considering assuming after although though unless here then thus hence therefore the"
)
_OPTION = rf"(?![AI] (?!(?:{_AFTER_A_NAME.replace(' ', '|')})\b)[a-z])([A-J])(?![\w'\u2019])"
_LEAD = r"[\s:*(\[\"'`]{0,8}(?:(?i:option|choice|letter)[\s:*(\[]{1,6})?"
_STATED = re.compile(rf"(?i:answer(?: is|\W{{0,3}}:)){_LEAD}{_OPTION}")
_JOINED = r"[)\]*]{0,3} ?(?:[,/&]|,? ?\(?(?i:or|and|and/or)(?: (?:maybe|possibly|perhaps|also))? |(?=[(\[][A-J][)\]]))"
_NO_OPTION = r"[)\]*]{0,3} (?:is|was|would|does|has)\b| ?=|-[a-z]|\. (?:[a-z]|[A-Z]\.)"  # F = ma, C-section, E. coli.
_SECOND = re.compile(rf"{_JOINED}(?!\s*\n){_LEAD}{_OPTION}(?!{_NO_OPTION})")
_ALONE = re.compile(
    r"(?i:option |choice )?[(\[*]{0,3}([A-Ja-j])(?:[)\].:*]{0,3}|[)\].:]\*{0,2} (?!(?:or|and|is) )(.*))", re.DOTALL
)
_LABEL = re.compile(r"(?:^|[,;] |\b(?:or|and) )\(?[A-J]\)(?: |$)")
_OF_OTHERS = re.compile(r"(?i:both|neither) ")  # An option's own text may name others.
_LATEX = re.compile(r"\\(?:text|math)[a-z]*|\\[()\[\]]|[{}$]")


def letter_of(text: str) -> str | None:
    """Of a letter alone, or one that its option follows."""
    match = _ALONE.fullmatch(" ".join(_plain(text).split()))
    option = (match and match[2]) or ""
    return match[1].upper() if match and (_OF_OTHERS.match(option) or not _LABEL.search(option)) else None


def chosen_letter(reply: str) -> str | None:
    """From the last box, or else the last <answer> block, the last "answer is X", or a reply that is only a letter.

    Where that names two options, none is chosen.
    """
    text = after_reasoning(reply).strip()
    for marked in (boxed_answer(reply) or "", last_tagged(text, "answer") or ""):
        if letter := letter_of(marked):
            return letter
        if (opening := _STATED.match(own := f"answer: {_plain(marked)}")) and _SECOND.match(own, opening.end()):
            return None
    if stated := list(_STATED.finditer(plain := _plain(text))):
        last = stated[-1]
        second = _SECOND.match(plain, last.end())
        return None if second and second[1] != last[1] else last[1]
    return None if "\n" in text else letter_of(text)


def _plain(text: str) -> str:
    return re.sub(r"(?:\\[ ,;]|[ \t~])+", " ", _LATEX.sub("", text))
