"""RenderScript definitions that every stage shares: types, API levels, builtins and options."""
