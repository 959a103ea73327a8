"""Which words of a template a person gets on a channel."""

import re
from html.parser import HTMLParser

from tidings.model.names import closest_locale
from tidings.rules.schema import LocaleText, Text


def choose_text(
    locales: dict[str, LocaleText], wanted: str | None, default_locale: str, channel: str
) -> tuple[str, Text] | None:
    """The nearest locale that has any text for the channel, and that text with the channel's override applied.

    An email may come back with `html` and no `body`: render the one, then make the other with `html_to_text`.
    """
    texts = {locale: text for locale, own in locales.items() if (text := _for_channel(own, channel))}
    # Where the person's language exists only in other regions, the document's own region is the best of them.
    offered = sorted(texts, key=lambda locale: locale != default_locale)
    chosen = closest_locale(wanted, offered) or closest_locale(default_locale, offered)
    return (chosen, texts[chosen]) if chosen else None


def _for_channel(base: LocaleText, channel: str) -> Text | None:
    own = base.overrides.get(channel) or Text()
    text = Text(
        subject=base.subject if own.subject is None else own.subject,
        body=base.body if own.body is None else own.body,
        html=(base.html if own.html is None else own.html) if channel == "email" else None,
        template=own.template,
        parameters=own.parameters,
    )
    return text if any(part and part.strip() for part in (text.body, text.html, text.template)) else None


_UNSEEN = frozenset({"script", "style", "title"})
_PARAGRAPHS = frozenset({"p", "h1", "h2", "h3", "h4", "h5", "h6", "table", "ul", "ol", "blockquote", "hr"})
_LINES = frozenset({"div", "tr", "li"})
_SPACES = re.compile(r"\s+")
_EMPTY_LINES = re.compile(r"\n{3,}")


class _TextOfHtml(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._unseen = False
        self._link: tuple[str, int] | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen = tag in _UNSEEN
        if tag == "a":
            self._link = dict(attrs).get("href") or "", len(self.parts)
        elif tag in _PARAGRAPHS:
            self.parts.append("\n\n")
        elif tag in _LINES or tag == "br":
            self.parts.append("\n- " if tag == "li" else "\n")
        elif tag in ("td", "th"):
            self.parts.append(" ")

    def handle_endtag(self, tag: str) -> None:
        self._unseen = False
        if tag in _PARAGRAPHS or tag == "div":
            self.parts.append("\n" if tag == "div" else "\n\n")
        elif tag == "a" and self._link:
            target, start = self._link
            if target.startswith("http") and target != "".join(self.parts[start:]).strip():
                self.parts.append(f" ({target})")
            self._link = None

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self.parts.append(_SPACES.sub(" ", data))


def html_to_text(html: str) -> str:
    """The plain part of an email that was written only in HTML. Links keep their targets."""
    reader = _TextOfHtml()
    reader.feed(html)
    reader.close()
    lines = (" ".join(line.split()) for line in "".join(reader.parts).split("\n"))
    return _EMPTY_LINES.sub("\n\n", "\n".join(lines)).strip()
