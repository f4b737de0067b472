"""Formatting helpers for the runtime's error messages."""


def add_article(noun: object) -> str:
    """Prefix `noun` with its indefinite article: a uint, an int, an ndarray, an rs_script."""
    text = str(noun)
    return f"{'an' if text.lower().startswith(('a', 'e', 'i', 'o', 'nd', 'rs_')) else 'a'} {text}"


def describe_type(value: object) -> str:
    """The type of `value` with its article, such as "an int", or "None"."""
    return "None" if value is None else add_article(type(value).__name__)
