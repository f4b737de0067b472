"""The typed, structured SSA intermediate representation that passes rewrite and back ends emit."""
