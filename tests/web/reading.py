"""A page as a browser without script has it: its text, links and forms."""

import re
from dataclasses import dataclass, field
from html import unescape
from html.parser import HTMLParser

_NOTICE = r'<div class="toast.*?<p class="text">(.*?)</p>'


@dataclass
class Form:
    """`fields` are what it would send untouched, and `buttons` are by label."""

    action: str
    fields: dict = field(default_factory=dict)
    buttons: dict = field(default_factory=dict)


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.status, self.html = response.status_code, response.text
        self.forms, self.links, self.ids, self.tags = [], {}, [], set()
        self._words, self._open = [], {}
        self.feed(self.html)
        self.notice = unescape("".join(re.findall(_NOTICE, self.html, re.S)))
        self.text = " ".join("".join(self._words).split())
        assert len(self.ids) == len(set(self.ids)), "the script matches elements by id"

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        self.tags.add(tag)
        self.ids += [given["id"]] if "id" in given else []
        self._words += [] if tag in ("a", "code", "b") else [" "]
        self._open[tag] = (given, len(self._words))
        if tag == "form":
            self.forms.append(Form(given["action"]))
        elif tag == "input" and given.get("type") == "checkbox":
            ticked = self.forms[-1].fields.setdefault(given["name"], [])
            ticked += [given["value"]] if "checked" in given else []
        elif tag == "input" and given.get("type") != "file":
            self.forms[-1].fields[given["name"]] = given.get("value", "")
        elif tag == "option" and "selected" in given:
            self.forms[-1].fields[self._open["select"][0]["name"]] = given["value"]

    def handle_endtag(self, tag):
        given, start = self._open.pop(tag, ({}, len(self._words)))
        inner = "".join(self._words[start:])
        if tag == "a":
            self.links[" ".join(inner.split())] = given["href"]
        elif tag == "textarea":
            self.forms[-1].fields[given["name"]] = inner.removeprefix("\n")
        elif tag == "button":
            own = {given["name"]: given["value"]} if "name" in given else {}
            self.forms[-1].buttons[given.get("aria-label") or inner.strip()] = own

    def handle_data(self, data):
        self._words.append(data)

    def form(self, button):
        """The last one with this button."""
        return next((form for form in reversed(self.forms) if button in form.buttons), None)


class Tab:
    def __init__(self, client):
        self.client = client

    def open(self, address):
        return Page(self.client.get(address, follow_redirects=True))

    def submit(self, form, button, files=None, **fields):
        data = form.fields | form.buttons[button] | fields
        return Page(self.client.post(form.action, data=data, files=files, follow_redirects=True))

    def click(self, address, button, **fields):
        return self.submit(self.open(address).form(button), button, **fields)

    def types(self, text, files=None):
        """Gives the response, which is a redirect."""
        data = {"text": text, "csrf": getattr(self.client, "csrf", "")}
        return self.client.post("/chat", data=data, files=files)
