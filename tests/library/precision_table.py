"""Runs the measurements of test_math.py on many more arguments, and rewrites the docs' table.

PYTHONPATH=tests python -m library.precision_table
"""

import collections
import math
import tempfile
from pathlib import Path

from library import double_references, overloads

PAGE = Path(__file__).parents[2] / "docs" / "precision.md"
HEADER = (
    "| Function | Full | Limit | Relaxed | Limit | `half` | `double` | Limit |\n|---|" + "--:|" * 7 + "\n"
)
SAMPLE_COUNT = 2**14
SEED_COUNT = 16
DOUBLE_SEED_COUNT = 4  # mpmath is slower than NumPy


def measure_max_errors(calls, relaxed, measure_errors=overloads.measure_errors, seed_count=SEED_COUNT):
    max_errors = collections.defaultdict(float)
    with tempfile.TemporaryDirectory() as directory:
        for batch_calls in overloads.split_into_batches(calls):
            batch = overloads.Batch(batch_calls, Path(directory, f"{batch_calls[0].name}.rs"), "cpu", relaxed)
            for seed in range(seed_count):
                for call, inputs, actual in batch.run(SAMPLE_COUNT, seed):
                    max_errors[call.name] = max(
                        max_errors[call.name], measure_errors(call, inputs, actual).max()
                    )
    return max_errors


def format_error(error):
    if error is None:
        return ""
    return str(math.ceil(error)) if error == 0 or error >= 10 else f"{math.ceil(error * 10) / 10}"


def generate_rows():
    calls = [call for call in overloads.list_android_calls() if call.precision and call.is_distinct]
    floats = [call for call in calls if call.precision == "float"]
    full, relaxed = measure_max_errors(floats, False), measure_max_errors(floats, True)
    half = measure_max_errors([call for call in calls if call.precision == "half"], False)
    doubles = [call for call in overloads.list_double_calls() if call.is_distinct]
    double = measure_max_errors(doubles, False, double_references.measure_errors, DOUBLE_SEED_COUNT)
    for name, reference in sorted({call.name: call.reference for call in floats}.items()):
        figures = [format_error(errors.get(name)) for errors in (full, relaxed, half)]
        cells = [f"`{name}`", figures[0], reference.full, figures[1], reference.relaxed, figures[2]]
        cells += (
            [format_error(double[name]), double_references.get_limit(name)] if name in double else ["", ""]
        )
        yield f"| {' | '.join(map(str, cells))} |\n"


if __name__ == "__main__":
    text = PAGE.read_text("utf-8")
    PAGE.write_text(text[: text.index(HEADER)] + HEADER + "".join(generate_rows()), "utf-8")
