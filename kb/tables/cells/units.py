"""The currencies and other units that a number may carry, and when two spellings are the same unit."""

import re
from collections import Counter
from collections.abc import Collection
from functools import lru_cache

from kb.grammar.words import fold, narrow, squeeze

PLAIN, PERCENT = "", "%"

_SIGNS = r"(?:US|AU|CA|NZ|HK|NT|MX|[RACS])?\$|[¢£¥₠-⃀฿֏؋৳៛﷼￡￥￦元円원]"
_WORDS = r"USD|EUR|GBP|CHF|Rs\.?|Rp\.?|[kK]r\.?|zł|Kč|лв\.?|руб\.?|грн\.?"
_CODES = (
    "AED|ARS|AUD|BDT|BGN|BRL|CAD|CLP|CNY|COP|CZK|DKK|EGP|GHS|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|KRW|KWD|KZT|LKR|"
    "MAD|MXN|MYR|NGN|NOK|NPR|NZD|PEN|PHP|PKR|PLN|QAR|RMB|RON|RSD|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|VND|ZAR|"
    r"RM|TL|Ft|lei|S?Fr\."
)
CURRENCY = f"(?:{_SIGNS}|{_WORDS}|{_CODES})"
LEADING_CURRENCY = rf"(?:{_SIGNS}|{_WORDS}|(?:{_CODES})(?=\s))"
"""Most letters need a space before the number, since `RM12` and `CAD5` are more often codes."""
_SIGN_OR_WORD = re.compile(f"{_SIGNS}|{_WORDS}")
_CURRENCY_OR_PERCENT = re.compile(rf"%|{_SIGNS}|(?<![^\W\dkKmMnbBT])(?:{_WORDS}|{_CODES})(?![^\W\d])")

_SPELLINGS = (
    "$ US$ USD dollar", "€ EUR euro", "£ ￡ GBP", "¥ ￥ 円 JPY yen", "CNY RMB 元 yuan", "₹ Rs INR rupee",
    "₩ ￦ 원 KRW", "₽ руб RUB", "₺ TL TRY", "₴ грн UAH", "₪ ILS", "₫ VND", "฿ THB", "₱ PHP", "₦ NGN",
    "zł PLN", "Kč CZK", "Ft HUF", "lei RON", "лв BGN", "Rp IDR", "RM MYR", "CHF Fr SFr", "R$ BRL",
    "AUD A$ AU$", "CAD C$ CA$", "NZD NZ$", "HKD HK$", "SGD S$", "TWD NT$", "MXN MX$",
)  # fmt: skip
_USUAL_SPELLING = {fold(each): fold(own[0]) for own in map(str.split, _SPELLINGS) for each in own}
_SHARED_SIGNS = {
    "$": ("ars", "aud", "cad", "clp", "cop", "hkd", "mxn", "nzd", "sgd", "twd"),
    "¥": ("cny",),
    "₹": ("lkr", "npr", "pkr"),
    "kr": ("dkk", "isk", "nok", "sek"),
}
"""The other currencies that a sign may stand for, where the rules declare one of them."""

_MEASURED = re.compile(r"([-+−]?[.,]?\d(?:[\d.,'’ ]*\d)?)\s*((?:[^\W\d_]|[°℃℉/])[\w°/.^·]{0,15})")
_NO_UNITS = ("st", "nd", "rd", "th", "am", "pm")
_LETTER_UNITS = "ghlmsLVW°℃℉"
"""Any other lone letter after a number is taken for part of a code, such as the seat `12B`."""


def currency_in(text: str) -> str:
    """The currency or percent sign in a number's text, as it is written there, or else PLAIN."""
    found = _CURRENCY_OR_PERCENT.search(narrow(text))
    return found[0] if found else PLAIN


def measure_in(text: str) -> str:
    """What follows the number in a text such as `12 kg`, or else PLAIN."""
    found = _MEASURED.fullmatch(text)
    return found[2] if found else PLAIN


def without_unit(text: str, unit: str | None) -> str:
    """The text without this unit, if it starts or ends with it. A currency's sign stays."""
    if not unit or _SIGN_OR_WORD.fullmatch(unit):
        return text
    if (found := _MEASURED.fullmatch(text)) and is_unit(found[2], unit):
        return found[1]
    if text.endswith(unit):
        # The `k` of `12kg` is no thousand of grams.
        return text if text[: -len(unit)][-1:].isalpha() else text.removesuffix(unit).strip()
    return text.removeprefix(unit).strip()


def is_unit(written: str, declared: str) -> bool:
    """Whether a cell's unit is the declared one. `$` will also do for `CAD`, or for `$ per month`."""
    own, wanted = _key(written), _key(declared)
    if _CURRENCY_OR_PERCENT.fullmatch(written):
        wanted = _key(re.split("/| per ", declared)[0])
    return own == wanted or wanted in _SHARED_SIGNS.get(own, ())


@lru_cache(maxsize=1024)
def _key(unit: str) -> str:
    """Case, a full stop and a plural do not count, except that `mW` is not `MW`."""
    text = squeeze(unit).removesuffix(".")
    key = text.casefold()
    if len(key) > 2 and "/" not in key:
        key = key.removesuffix("s")
    if key in _USUAL_SPELLING:
        return _USUAL_SPELLING[key]
    return text[: len(key)] if key.startswith("m") and len(key) <= 3 else key


def shared_measure(texts: Collection[str]) -> str | None:
    """The unit of these cells, if there are several and each is a number followed by it."""
    units = Counter(map(measure_in, texts))
    if len(texts) < 2 or PLAIN in units or len(set(map(_key, units))) > 1:
        return None
    unit = min(units, key=lambda each: (-units[each], each))
    is_code = unit.lower() in _NO_UNITS or (len(unit) == 1 and unit not in _LETTER_UNITS)
    return None if is_code or any(re.match(r"0\d", text) for text in texts) else unit
