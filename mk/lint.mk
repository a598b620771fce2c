# The formatter and linters on all code; gcc's warnings and analyzer on the source.
# FILES narrows both targets: make lint FILES="hw/cqe.c hw/cqe.h"

CODE_DIRS := analyze base bench capture cli decode doctor hw include lib output replay samples \
	scripts sim tests trace
FILES ?= $(shell find $(CODE_DIRS) -name '*.[ch]' -o -name '*.py' -o -name '*.sh' 2>/dev/null) \
	$(wildcard .ci/run)
LINT_C := $(filter %.c,$(FILES))
LINT_SOURCE := $(filter-out tests/% bench/% samples/%,$(LINT_C))
LINT_PYTHON := $(filter %.py,$(FILES))
LINT_SHELL := $(filter %.sh .ci/run,$(FILES))
LINT_FORMAT := $(filter %.c %.h,$(FILES))

.PHONY: lint lint-style lint-structure format
lint: lint-style lint-structure $(LINT_C:%=tidy/%) $(LINT_SOURCE:%=analyzer/%)

lint-style:
	@$(if $(LINT_FORMAT),clang-format --dry-run --Werror $(LINT_FORMAT))
	@$(if $(LINT_PYTHON),flake8 $(LINT_PYTHON))
	@$(if $(LINT_SHELL),shellcheck -x $(LINT_SHELL))

lint-structure:
	@$(PYTHON) scripts/check-structure.py includes $(LINT_FORMAT)
	@$(PYTHON) scripts/check-structure.py headers $(shell find $(CODE_DIRS) -name '*.h') | \
		gcc $(MT_CPPFLAGS) -std=c11 $(WARNINGS) -Werror -fsyntax-only -xc -

tidy/tests/apps/%: MT_CPPFLAGS += $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags ompi-c))
tidy/%: FORCE
	@clang-tidy --quiet $* -- $(MT_CPPFLAGS) -std=c11 -fno-caret-diagnostics

analyzer/%: FORCE
	@gcc $(MT_CPPFLAGS) -std=c11 -O1 $(WARNINGS) -Werror -fanalyzer -c $* -o /dev/null

format:
	@clang-format -i $(LINT_FORMAT)
