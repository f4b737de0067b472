"""Infrastructure that does not depend on the rest of rsfront."""
