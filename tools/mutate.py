"""Token-level mutation fuzzer: every mutated script must either compile or produce a diagnostic.

    python tools/mutate.py [--seed N] [--cases N | --minutes N] [--keep DIR]
    python tools/mutate.py --replay FILE

The corpus is the samples, the benchmark kernels and the examples in the diagnostics catalogue. Each mutant
is checked and, if valid, compiled to a Python module and to LLVM IR. The same seed and corpus give the same
mutants. Exits with status 1 if any mutant raises an exception, crashes or hangs.
"""

import argparse
import itertools
import json
import multiprocessing
import random
import re
import signal
import sys
import time
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

import llvmlite.binding as llvm

from rsfront.abi.variant_key import VariantKey
from rsfront.backends.cpu.target import NAMED_TARGETS
from rsfront.diagnostics.catalogue import load_catalog
from rsfront.diagnostics.diagnostic import Diagnostic
from rsfront.diagnostics.errors import CompileError
from rsfront.diagnostics.fixes import apply_fixes
from rsfront.diagnostics.render_json import to_json, to_sarif
from rsfront.diagnostics.render_text import render_diagnostics
from rsfront.driver import codegen
from rsfront.driver.check import check_script
from rsfront.driver.compile import generate_python_module
from rsfront.driver.lints.pipeline import run_ir_lints
from rsfront.driver.lowering import build_script_module
from rsfront.language.options import Options
from rsfront.support.recursion_limit import allow_deep_recursion

ROOT = Path(__file__).parents[1]
EXPECTED_OUTCOMES = ("compiled", "rejected by check", "rejected by compile")

_PRAGMAS = "#pragma version(1)\n#pragma rs java_package_name(com.example)\n"
_TIMEOUT_SECONDS = 60  # CPU time per mutant, so that load on the machine is not reported as a hang

# A token includes its leading whitespace and comments, which preserves lines and directives.
_TOKEN = re.compile(
    r"((?:\s|//.*|/\*(?s:.*?)\*/)*+)"
    r'("(?:\\.|[^"\\\n])*"|\.?\d[\w.]*|\w+|<<=?|>>=?|->|\+\+|--|&&|\|\||[-+*/%&|^<>=!]=|\S)'
)
_Token = tuple[str, str]

_SCALARS = ["char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double"]
_TOKEN_CLASSES = [
    [*_SCALARS, "bool", "uint32_t", "void", "long double", "int *", "rs_allocation", "rs_matrix2x2"],
    [f"{scalar}{width}" for scalar in _SCALARS for width in (2, 3, 4)],
    ["+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^", "&&", "||", "<", ">", "<=", ">=", "==", "!=", ","],
    ["=", "+=", "-=", "*=", "/=", "%=", "<<=", ">>=", "&=", "|=", "^="],
    ["x", "y", "z", "w", "r", "g", "b", "a", "xy", "rgb", "wzyx", "xxxx", "lo", "hi", "odd", "s0"],
    ["static", "const", "extern", "volatile", "inline", "typedef", "register", "RS_KERNEL"],
    ["if", "while", "switch"],
    ["++", "--"],
]
_EXCHANGEABLE = set(itertools.chain(*_TOKEN_CLASSES)) - {","}
_NUMBERS = [
    *("0", "1", "-1", "2", "3", "31", "32", "64", "255", "256", "65536", "2147483647", "0x80000000"),
    *("4294967296", "0xffffffffffffffff", "0.0f", "-0.0f", "0.5", "1e38f", "1e999", "1e-45f", "'a'"),
    *("(0.0f/0.0f)", "sizeof(int)"),
]
_PREFIXES = [
    *["-", "~", "!", "*", "&", "++", "--", "sizeof", "(void)"],
    *(f"({name})" for name in _TOKEN_CLASSES[0]),
]
_STATEMENTS = [
    *("break;", "continue;", "return;", "return 0;", "goto out;", "out:", "case 1:", "default:"),
    *("for (;;)", "if (0)", "if (@)", "while (@)", "while (@--)", "switch ((int)@)", "@ = @;", "@++;"),
    *("int spare[@];", "static int spare;", "*&@ = @;", "(&@)[@] = @;", 'rsDebug("", @);', "@();"),
]
_INVALID_TOKENS = [
    *"(){}[];#\"'\\?:.@\0",
    "/*",
    "\n#define ",
    "\n#if 0\n",
    "\n#pragma ",
    "é",
    "struct",
    "else",
]


def load_corpus() -> list[list[str]]:
    """Return the source texts, in groups that are sampled with equal probability."""
    examples = [
        _PRAGMAS * (not entry.whole) + text
        for entry in load_catalog().values()
        for text in (entry.wrong, entry.right)
    ]
    directories = ("samples", "benchmarks/kernels")
    scripts = [
        [path.read_text("utf-8") for path in sorted((ROOT / name).glob("*.rs"))] for name in directories
    ]
    return [*scripts, examples]


def _choose_similar_token(rng: random.Random, token: str, tokens: Sequence[_Token]) -> str:
    """Choose a token of the same class as `token`, so that many mutants reach the back end."""
    if re.match(r"\.?\d", token):
        return rng.choice(_NUMBERS)
    if classes := [token_class for token_class in _TOKEN_CLASSES if token in token_class]:
        return rng.choice(rng.choice(classes))
    return rng.choice([other for _, other in tokens if other.isidentifier() == token.isidentifier()])


def _choose_statement(rng: random.Random, tokens: Sequence[_Token]) -> slice:
    """Return the token range of a random statement, preferring indented ones."""
    ends = [index + 1 for index, (_, text) in enumerate(tokens[:-1]) if text in ";{}"]
    pairs = list(itertools.pairwise([0, *ends, len(tokens)]))
    return slice(*rng.choice([pair for pair in pairs if tokens[pair[0]][0].endswith("  ")] or pairs))


def _find_operands(tokens: Sequence[_Token]) -> list[int]:
    """Return the indices of the tokens that look like uses of a variable or number."""
    texts = [text for _, text in tokens]
    return [
        index
        for index, (before, text, after) in enumerate(zip(texts, texts[1:], texts[2:]), 1)
        if text[0].isalnum() and before[-1] in "(,=+-*/<>[?:" and after[0] in "),;+-*/<>].["
    ]


def _mutate_tokens(rng: random.Random, tokens: list[_Token], donor: Sequence[_Token]) -> None:
    statement = _choose_statement(rng, tokens)
    insertion = slice(statement.start, statement.start)
    operands = _find_operands(tokens) or [0]
    nearby_names = [
        tokens[index][1] for index in sorted(operands, key=lambda index: abs(index - insertion.start))[:6]
    ]
    operand = next((index for index in operands if index >= insertion.start + rng.randrange(8)), operands[-1])
    position = rng.randrange(len(tokens))
    space, text = tokens[position]
    match rng.randrange(20):
        case 0:
            del tokens[position]
        case 1:
            tokens.insert(position, (" ", rng.choice([text, *_INVALID_TOKENS])))
        case 2:
            other = rng.randrange(len(tokens))
            tokens[position], tokens[other] = (space, tokens[other][1]), (tokens[other][0], text)
        case 3:
            del tokens[statement]
        case 4:
            tokens[insertion] = tokens[_choose_statement(rng, tokens)]
        case 5:
            tokens[insertion] = donor[_choose_statement(rng, donor)]
        case 6 | 7 | 8 | 9:
            tokens[insertion] = [
                (" ", re.sub("@", lambda _: rng.choice(nearby_names), rng.choice(_STATEMENTS)))
            ]
        case 10 | 11 | 12:
            tokens.insert(operand, (" ", f"{rng.choice(_PREFIXES)} "))
        case 13 | 14:
            tokens[operand] = " ", rng.choice(rng.choice([nearby_names, _NUMBERS]))
        case 15:
            tokens[position] = space, f" {_choose_similar_token(rng, text, tokens)}"
        case _:
            position = rng.choice(
                [i for i, (_, token) in enumerate(tokens) if token in _EXCHANGEABLE] or [position]
            )
            tokens[position] = (
                tokens[position][0],
                f" {_choose_similar_token(rng, tokens[position][1], tokens)} ",
            )


def generate_mutants(seed: int) -> Iterator[bytes]:
    groups = [[_TOKEN.findall(text) for text in group] for group in load_corpus() if group]
    for number in itertools.count():
        rng = random.Random(f"{seed}:{number}")
        tokens, donor = (list(rng.choice(rng.choice(groups))) for _ in range(2))
        for _ in range(rng.choice((1, 1, 1, 1, 2, 2, 3, 6))):
            if tokens:
                _mutate_tokens(rng, tokens, donor)
        yield "".join(itertools.chain(*tokens, "\n")).encode()


def _verify_diagnostics(diagnostics: Sequence[Diagnostic]) -> None:
    """Assert that each diagnostic has a valid span and a known code, and renders in every format."""
    for diagnostic in diagnostics:
        assert 0 <= diagnostic.span.start <= diagnostic.span.end <= len(diagnostic.span.file.data), diagnostic
        assert diagnostic.span.file.name == "mutant.rs", diagnostic
        assert diagnostic.severity == "warning" or diagnostic.code in load_catalog(), diagnostic
    assert render_diagnostics(diagnostics).replace("\n", "").isprintable()
    json.dumps([to_json(diagnostics), to_sarif(diagnostics)])
    apply_fixes(diagnostics)


def compile_mutant(source: bytes) -> str:
    """Return one of EXPECTED_OUTCOMES. Any other failure propagates as an exception."""
    path, options = Path("mutant.rs"), Options(warnings=("all", "extra"))
    result = check_script(path, options, {path.absolute(): source})
    _verify_diagnostics(result.diagnostics)
    if result.script is None:
        assert any(entry.severity == "error" for entry in result.diagnostics)
        return "rejected by check"
    _verify_diagnostics(run_ir_lints(result.script))
    try:
        compile(generate_python_module(result.script, options)[0], "mutant_rs.py", "exec")
        with allow_deep_recursion():
            module = build_script_module(result.script)
            combinations = [VariantKey("combine", entry.slot) for entry in result.script.reductions]
            for variant_key in module.launch_keys + combinations + module.host_keys:
                target = list(NAMED_TARGETS.values())[len(source) % len(NAMED_TARGETS)]
                llvm.parse_assembly(
                    codegen.emit_for_cpu(module, variant_key, target).text, llvm.create_context()
                ).verify()
    except CompileError as error:
        _verify_diagnostics(error.diagnostics)
        return "rejected by compile"
    return "compiled"


def _serve_requests(pipe: Connection) -> None:
    while True:
        try:
            source = pipe.recv()
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_PROF, _TIMEOUT_SECONDS)
        try:
            pipe.send(compile_mutant(source))
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            pipe.send(f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}")


def compile_in_worker(sources: Iterable[bytes]) -> Iterator[tuple[bytes, str]]:
    """Yield each source with its outcome. A worker process compiles them, to detect crashes and hangs."""
    context = multiprocessing.get_context("spawn")
    worker = None
    for source in sources:
        if worker is None:
            pipe, worker_pipe = context.Pipe()
            worker = context.Process(target=_serve_requests, args=(worker_pipe,), daemon=True)
            worker.start()
            worker_pipe.close()
        pipe.send(source)
        try:
            outcome = pipe.recv()
        except (EOFError, ConnectionError):
            worker.join()
            outcome, worker = "hang" if worker.exitcode == -signal.SIGPROF else "crash", None
        yield source, outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--minutes", type=float, help="run for this long, and ignore --cases")
    parser.add_argument("--keep", type=Path, default=Path("mutate-failures"), help="directory for failures")
    parser.add_argument("--replay", type=Path, help="run one saved mutant in this process, with a traceback")
    args = parser.parse_args()
    if args.replay:
        print(compile_mutant(args.replay.read_bytes()))
        return 0

    start, counts = time.monotonic(), Counter[str]()
    sources = itertools.islice(generate_mutants(args.seed), None if args.minutes else args.cases)
    for number, (source, outcome) in enumerate(compile_in_worker(sources)):
        counts[outcome] += 1
        if outcome not in EXPECTED_OUTCOMES:
            args.keep.mkdir(parents=True, exist_ok=True)
            saved_path = args.keep / f"{args.seed}-{number}.rs"
            saved_path.write_bytes(source)
            print(f"{saved_path}: {outcome}", flush=True)
        if args.minutes and time.monotonic() - start > args.minutes * 60:
            break
    failures = sum(count for outcome, count in counts.items() if outcome not in EXPECTED_OUTCOMES)
    minutes = (time.monotonic() - start) / 60
    print(f"{counts.total()} mutants of seed {args.seed} in {minutes:.1f} minutes; {failures} failures")
    for outcome, count in counts.most_common():
        print(f"{count:8}  {outcome}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
