"""Semantic validation: checks a parsed script against Android's rules and collects its exports."""
