"""The compiler's resource limits for one script. docs/limits.md documents each of them."""

MAX_SOURCE_BYTES = 4 << 20  # a script and its includes together
MAX_SYNTAX_NODES = 1_000_000  # after macro expansion
MAX_TYPE_MEMBERS = 10_000  # the fields and parameters in one type, at every nesting level
MAX_INLINED_NODES = 2_500_000  # syntax nodes that inlining adds to one kernel
MAX_STATIC_BYTES = 1 << 30
MAX_PARSE_SECONDS = 4  # of CPU time, for clang
MAX_PARSE_BYTES = 2 << 30
MAX_DIAGNOSTICS_PER_CODE = 100  # further diagnostics with that code are not shown
