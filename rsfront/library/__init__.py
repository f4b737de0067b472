"""The builtin library, written in RenderScript. `rsfront.lower.library` indexes and parses these files."""
