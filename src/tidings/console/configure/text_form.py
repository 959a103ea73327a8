"""A template as the fields of a form: one for each locale, channel and part."""

from collections.abc import Collection
from dataclasses import dataclass

from babel import Locale, UnknownLocaleError
from pydantic import ValidationError

from tidings.console.configure.fields import InvalidForm, Note
from tidings.console.configure.keys import TEXT_PARTS
from tidings.console.visit import Visit
from tidings.model.channels import known_channels
from tidings.model.languages import locale_named
from tidings.model.names import closest_locale
from tidings.rules.mail import MAIL_KEYS
from tidings.rules.schema import RulesDocument
from tidings.rules.text_parts import Parts, parts_of, text_of
from tidings.rules.text_schema import LocaleText, Template, Text

_MOST_LOCALES = 100
# What each channel has a use for, beside a body.
_FURTHER_PARTS = {
    "email": ("subject", "html"),
    "sms": ("template", "sender"),
    "whatsapp": ("template", "parameters"),
    "inapp": ("subject", "url"),
    "push": ("subject", "url"),
}
_COMMON_LANGUAGES = "am ar bn de en es fa fr gu ha hi id kn ml mr ne or pa pt ru si sw ta te tr uk ur vi zh"

Key = tuple[str | None, str]


def _known(locale: str) -> Locale | None:
    try:
        return Locale.parse(locale, sep="-")
    except (UnknownLocaleError, ValueError):
        return None


def language_name(locale: str) -> str:
    known = _known(locale)
    return (known and known.get_display_name("en")) or locale


def common_languages() -> list[tuple[str, str]]:
    names = Locale("en").languages
    return [(code, names[code]) for code in _COMMON_LANGUAGES.split()]


def _keys() -> list[Key]:
    """Those that a page may have a field for. Any other is kept as it is."""
    overrides = [(channel, part) for channel in known_channels() for part in Text.model_fields]
    return [key for key in (*((None, part) for part in LocaleText.model_fields), *overrides) if key[1] in TEXT_PARTS]


def _typed(text: LocaleText | None) -> dict[Key, str]:
    return {key: _as_typed(value) for key, value in parts_of(text).items() if key[1] in TEXT_PARTS}


def _as_typed(value: str | list[str]) -> str:
    text = value if isinstance(value, str) else "\n".join(value)
    return text.replace("\r\n", "\n").replace("\r", "\n")


@dataclass
class TextForm:
    # The stored template that the fields started from. Empty for a new one.
    name: str
    typed: dict[str, dict[Key, str]]
    # The locale whose tab is open.
    shown: str
    # What was typed for a further language, if it names none.
    misspelt: str = ""

    @classmethod
    def of(cls, rules: RulesDocument, name: str, shown: str = "") -> "TextForm":
        template = rules.templates.get(name, {})
        first = closest_locale(rules.default_locale, template) or rules.default_locale
        # A language that other texts have gets a tab too, as a reminder.
        locales = [first, *template, *sorted({locale for each in rules.templates.values() for locale in each})]
        typed = {locale: _typed(template.get(locale)) for locale in locales}
        return cls(name if name in rules.templates else "", typed, shown if shown in typed else first)

    @classmethod
    def posted(cls, visit: Visit, rules: RulesDocument) -> "TextForm":
        locales = [each for each in visit.field("locales").split()[:_MOST_LOCALES] if locale_named(each) == each]
        stored, typed = rules.templates.get(visit.field("template"), {}), {}
        for locale in [*(locales or [rules.default_locale]), *stored]:
            fields = {key: visit.text(name) for key in _keys() if (name := cls.field(locale, *key)) in visit.form}
            typed[locale] = {key: text for key, text in (_typed(stored.get(locale)) | fields).items() if text}
        shown = visit.field("show") or visit.field("shown")
        if added := locale_named(visit.field("new_locale")):
            typed.setdefault(added, {})
            shown = visit.field("show") or added
        shown = shown if shown in typed else next(iter(typed))
        return cls(visit.field("template"), typed, shown, "" if added else visit.field("new_locale"))

    @staticmethod
    def field(locale: str, channel: str | None, part: str) -> str:
        return ".".join(filter(None, ("text", locale, channel, part)))

    @staticmethod
    def direction(locale: str) -> str:
        known = _known(locale)
        return known.text_direction if known else "ltr"

    @property
    def notes(self) -> list[Note]:
        advice = f"'{self.misspelt[:40]}' is not a language code. Write one such as hi or en-IN."
        return [Note(advice, "bad", ())] if self.misspelt else []

    @property
    def languages(self) -> dict[str, str]:
        return {locale: language_name(locale) for locale in self.typed}

    def value(self, locale: str, channel: str | None, part: str) -> str:
        return self.typed[locale].get((channel, part), "")

    def has(self, locale: str, channel: str | None) -> bool:
        return any(owner == channel for owner, _ in self.typed[locale])

    def parts(self, locale: str, channel: str) -> list[str]:
        useful = ("body", *_FURTHER_PARTS.get(channel, ("subject",)))
        shown = (part for part in TEXT_PARTS if part in useful or self.value(locale, channel, part))
        return [part for part in shown if part not in MAIL_KEYS]

    def mail_parts(self, locale: str) -> dict[str, str]:
        """What an email has besides its words, which the page keeps in a fold of its own."""
        return {part: self.value(locale, "email", part) for part in TEXT_PARTS if part in MAIL_KEYS}

    def is_all_by_channel(self, locale: str, channels: Collection[str]) -> bool:
        """Whether each channel has its own body. The page then collapses the shared one."""
        by_channel = bool(channels) and all(self.value(locale, channel, "body") for channel in channels)
        return by_channel and not self.has(locale, None)

    def template(self, rules: RulesDocument) -> Template:
        stored = rules.templates.get(self.name, {})
        texts = {locale: _parts(typed, parts_of(stored.get(locale))) for locale, typed in self.typed.items()}
        try:
            return {locale: LocaleText.model_validate(text_of(parts)) for locale, parts in texts.items() if parts}
        except ValidationError as error:
            raise InvalidForm.of(error, _label) from None


def _label(path: tuple[str | int, ...]) -> str:
    part = next((TEXT_PARTS[part] for part in map(str, path) if part in TEXT_PARTS), "text")
    return f"“{part}” for {path[0]}" if set(path) & set(MAIL_KEYS) else f"The {part.lower()} for {path[0]}"


def _parts(typed: dict[Key, str], stored: Parts) -> Parts:
    """A field cannot show all that a file can say, such as an empty text, so one left alone changes nothing."""
    parts: Parts = {}
    if not any(text.strip() for text in typed.values()) and any(stored[key] for key in stored if key[1] in TEXT_PARTS):
        return parts
    for key in stored | typed:
        text = typed.get(key, "")
        if key in stored and (key[1] not in TEXT_PARTS or _as_typed(stored[key]) == text):
            parts[key] = stored[key]
        elif text.strip():
            parts[key] = text.strip().split("\n") if key[1] == "parameters" else text.strip()
    for channel in (None, "email"):
        body, html = stored.get((channel, "body")), stored.get((channel, "html"))
        # An HTML part that only repeats the body would go on showing the old words.
        if html and html == body == parts.get((channel, "html")) and parts.get((channel, "body")) not in (body, None):
            del parts[channel, "html"]
    return parts
