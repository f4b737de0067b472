# The editor plugins. `make vsix` needs Node.js 26. `make test` also needs micromamba and Chromium.

# The Python environment that has rsfront, and where Neovim, code-server and pre-commit are installed.
VENV ?= $(abspath ../.venv)
TOOLS ?= $(abspath .tools)

VSIX := vscode/rsfront.vsix
MODULES := vscode/node_modules/.package-lock.json
SOURCES := vscode/README.md vscode/.vscodeignore $(wildcard vscode/*.json vscode/src/* vscode/syntaxes/*)

.PHONY: vsix test test-nvim test-vscode test-hook screenshot

vsix: $(VSIX)

test: test-nvim test-vscode test-hook

test-nvim: $(TOOLS)/bin/nvim
	PATH="$(VENV)/bin:$$PATH" $< --headless --clean -n -l nvim/test/run.lua

# Screenshots are written to output/.
test-vscode: $(VSIX) $(TOOLS)/bin/code-server
	PATH="$(TOOLS)/bin:$$PATH" VENV="$(VENV)" node --test --test-reporter=spec vscode/test/window.test.js

test-hook: $(TOOLS)/bin/pre-commit
	PRE_COMMIT=$< PATH="$(VENV)/bin:$$PATH" bash pre-commit/test.sh

screenshot: test-vscode
	cp output/vscode.png ../docs/vscode.png

$(VSIX): $(MODULES) $(SOURCES)
	cp ../LICENSE vscode/LICENSE
	cd vscode && npm run package

$(MODULES): vscode/package-lock.json
	cd vscode && npm ci --ignore-scripts --no-audit --no-fund

$(TOOLS)/bin/%:
	micromamba $(if $(wildcard $(TOOLS)/conda-meta),install,create) -y -q -p $(TOOLS) -c conda-forge $*
