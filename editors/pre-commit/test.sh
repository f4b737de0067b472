#!/usr/bin/env bash
# Installs the hook from this repository's last commit, as a user's pre-commit would, and runs it.
set -euo pipefail

repository=$(git rev-parse --show-toplevel)
revision=$(git rev-parse HEAD)
temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
export PRE_COMMIT_HOME=$temporary_directory/home
git init -q "$temporary_directory/project"
cd "$temporary_directory/project"

cat > .pre-commit-config.yaml <<YAML
default_language_version: {python: "$(command -v python)"}
repos:
  - {repo: "$repository", rev: "$revision", hooks: [{id: rsfront-check}]}
YAML
echo 'fn main() {}' > main.rs
echo 'float gain;' > gain.rsh
printf '#pragma version(1)\n#include "gain.rsh"\nfloat RS_KERNEL louder(float in) { return in * gain; }\n' > louder.rs
git add .
"$PRE_COMMIT" run --all-files | tee "$temporary_directory/output"
grep -q Passed "$temporary_directory/output"

# Only the header changes, and it is the script that breaks.
echo 'float volume;' > gain.rsh
if "$PRE_COMMIT" run --files gain.rsh > "$temporary_directory/output"; then
    echo "the hook passed a broken script" >&2
    exit 1
fi
grep 'louder.rs:3:.*\[undeclared\]' "$temporary_directory/output"
echo "2 passed, 0 failed"
