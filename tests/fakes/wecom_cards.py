"""WeCom's documented rules for template cards and markdown, for the robot's and the app's fakes.

Lengths that WeCom only advises are enforced too, because a client cuts what is longer. They count
Chinese characters, and two Latin letters take the room of one.
"""

import re
import unicodedata

ADVISED = {  # robot, app
    "title": (26, 36),
    "vote_title": (26, 16),
    "desc": (30, 44),
    "sub_title_text": (112, 160),
    "button": (10, 10),
    "dropdown": (10, 16),
    "vote": (11, 17),
    "keyname": (5, 5),
    "value": (26, 30),
}


class Invalid(Exception):
    def __init__(self, code, why):
        super().__init__(f"{code}: {why}")
        self.code, self.why = code, why


def _require(condition, code, why):
    if not condition:
        raise Invalid(code, why)


def check_markdown(content, limit, dialect="rich", *, mentions=False):
    """Raises `Invalid` for what WeCom refuses, and for what it would show as other than text."""
    _require(isinstance(content, str) and content.strip(), 44004, "empty content")
    _require(len(content.encode()) <= limit, 40058, f"content exceeds {limit} bytes")
    fences = re.findall(r"^ {0,3}(?:```|~~~)", content, re.M)
    _require(dialect == "rich" or not fences, 40058, "this dialect has no code fences")
    _require(len(fences) % 2 == 0, 40058, "a code fence is left open")
    _require(mentions or "<@" not in content, 40058, "a mention")
    _require(not re.search(r"<(?!@)[/A-Za-z]", outside_code(content)), 40058, "a tag")


def outside_code(content):
    return re.sub(r"^```\n.*?\n```$", "", content, flags=re.M | re.S)


def links(content):
    """The addresses that hide behind other words."""
    return re.findall(r"\](?:\(|:\s*)([^\s)]+)", outside_code(content))


def words(content):
    """Markdown as it reads."""
    prose = re.split(r"^```\n(.*?)\n```$", content, flags=re.M | re.S)
    prose[::2] = [
        re.sub(r"`([^`\n]+)`|\*\*|^> ", lambda m: m[1] or "", part, flags=re.M)
        for part in prose[::2]
    ]
    return "".join(prose).replace("\u200b", "").replace("\xa0", " ")


def check_card(card, mode, used=None):
    """`mode` is "robot" or "app". `used` are the task ids so far; leave it out for an update."""

    def fits(text, what):
        columns = sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)
        _require(columns <= 2 * ADVISED[what][mode == "app"], 40058, f"{what} is cut: {text}")

    def listed(items, most, name, longest, what, code):
        _require(items and len(items) <= most, code, f"needs 1 to {most} of {what}")
        ids = [item.get(name) for item in items]
        _require(all(id and len(id.encode()) <= longest for id in ids), code, f"bad {name}")
        _require(len(set(ids)) == len(ids), code, f"repeated {name}")
        for item in items:
            _require(item.get("text"), code, f"{what} without text")
            fits(item["text"], what)

    kind, title, task = card.get("card_type"), card.get("main_title") or {}, card.get("task_id")
    _require(title.get("title") or card.get("sub_title_text"), 42028, "no title")
    fits(title.get("title", ""), "vote_title" if kind == "vote_interaction" else "title")
    fits(title.get("desc", ""), "desc")
    fits(card.get("sub_title_text", ""), "sub_title_text")
    _require(len(rows := card.get("horizontal_content_list", ())) <= 6, 42029, "too many rows")
    for row in rows:
        fits(row["keyname"], "keyname")
        fits(row.get("value", ""), "value")
    menus = [card["button_selection"]] if "button_selection" in card else []
    if kind == "text_notice":
        _require(card.get("card_action", {}).get("url"), 42045, "no card_action")
    elif kind == "button_interaction":
        listed(card.get("button_list"), 6, "key", 1024, "button", 40016)
        _require(
            all(b.get("style", 1) in (1, 2, 3, 4) for b in card["button_list"]), 40058, "style"
        )
    elif kind == "vote_interaction":
        box = card.get("checkbox") or {}
        _require(box.get("question_key") and box.get("mode", 0) in (0, 1), 42037, "bad checkbox")
        listed(box.get("option_list"), 20, "id", 128, "vote", 42037)
    else:
        _require(kind == "multiple_interaction", 42027, "bad card_type")
        _require(1 <= len(menus := card.get("select_list", ())) <= 3, 42040, "needs 1 to 3 lists")
    if kind in ("vote_interaction", "multiple_interaction"):
        listed([card.get("submit_button") or {}], 1, "key", 1024, "button", 42049)
    for menu in menus:
        listed(menu.get("option_list"), 10, "id", 128, "dropdown", 42040)
    if task or (kind != "text_notice" and (used is not None or mode == "robot")):
        _require(re.fullmatch(r"[0-9A-Za-z_@-]{1,128}", task or ""), 42014, "bad task_id")
        if used is not None:
            _require(task not in used, 42014, "task_id was used before")
            used.add(task)


def buttons(card):
    """Label: key."""
    found = [*card.get("button_list", ()), *filter(None, [card.get("submit_button")])]
    return {button["text"]: button["key"] for button in found}


def options(card):
    return [option["text"] for option in card.get("checkbox", {}).get("option_list", ())]


def selection(card, labels=None):
    """Question key: option ids, when these labels are ticked, or with the card left as it came."""
    if not (box := card.get("checkbox")):
        return {}
    ids = {option["text"]: option["id"] for option in box["option_list"]}
    ticked = [option["text"] for option in box["option_list"] if option.get("is_checked")]
    if labels is None:
        labels = ticked or ([] if box.get("mode") else options(card)[:1])
    assert box.get("mode") or len(labels) == 1, "only one can be ticked"
    return {box["question_key"]: [ids[label] for label in labels]}


def card_text(card):
    title = card.get("main_title", {})
    lines = [title.get("title"), title.get("desc"), card.get("sub_title_text"), *options(card)]
    return "\n".join(filter(None, [*lines, " ".join(f"[{label}]" for label in buttons(card))]))
