# `make lint` checks format and runs the linters; `make format` fixes the format.
code_files = $(sort $(shell find bpf client daemon include tests tools $(1) 2>/dev/null))
HEADERS := $(call code_files,-name '*.h')
TRANSLATION_UNITS := $(call code_files,-name '*.c' -o -name '*.cpp')
PYTHON_FILES := $(call code_files,-name '*.py')
LUA_FILES := $(sort $(shell find daemon -name '*.lua'))
SHELL_SCRIPTS = $(shell grep -rlIE '^.!/(usr/)?bin/(env )?(ba)?sh' .ci $(wildcard packaging) tests tools)

.PHONY: lint lint-format lint-layers lint-tidy lint-scripts format
lint: lint-format lint-layers lint-scripts lint-tidy

lint-format:
	@clang-format-19 --dry-run --Werror $(HEADERS) $(TRANSLATION_UNITS)

lint-layers:
	@tools/check_layers.py

format:
	@clang-format-19 -i $(HEADERS) $(TRANSLATION_UNITS)

lint-scripts:
	@shellcheck --external-sources $(SHELL_SCRIPTS)
	@luacheck --quiet --std lua51 --read-globals redis cmsgpack KEYS ARGV -- $(LUA_FILES)
	@flake8 --max-line-length 120 $(PYTHON_FILES)
	@mypy --strict --no-error-summary --cache-dir $(BUILD)/mypy $(filter-out tests/%,$(PYTHON_FILES))

lint-tidy: $(TRANSLATION_UNITS:%=$(BUILD)/tidy/%.ok)

# A header is checked with the files that include it. Version 22 skips the libraries' headers, which makes it five times
# as fast as the compiler's own version.
$(BUILD)/tidy/%.cpp.ok: TIDY_FLAGS = $(CXX_FLAGS)
$(BUILD)/tidy/%.c.ok: TIDY_FLAGS = $(BPF_FLAGS)
$(BUILD)/tidy/%.ok: % $(HEADERS) .clang-tidy | $(SKELETON)
	@mkdir -p $(@D)
	clang-tidy-22 --quiet $< -- $(TIDY_FLAGS) -fno-caret-diagnostics
	@touch $@
