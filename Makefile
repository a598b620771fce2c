# make setup demo    install what is missing, then record, decode and replay
# make setup test    install what is missing, then run the tests
# The other targets are in mk/, and in docs/development.md.

VERSION := 0.1.0
BUILD ?= build
PYTHON ?= python3
PKG_CONFIG ?= pkg-config
JOBS ?= $(shell nproc)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:

ifneq ($(filter setup,$(MAKECMDGOALS)),)
# What setup installs changes what pkg-config answers, so the other goals get a make of their own.
.NOTPARALLEL:
.PHONY: $(MAKECMDGOALS)
setup:
	@scripts/setup.sh $(filter-out setup,$(MAKECMDGOALS))
$(filter-out setup,$(MAKECMDGOALS)): setup
	@$(MAKE) --no-print-directory -j$(JOBS) $@
else
include mk/build.mk
include $(filter-out mk/build.mk,$(sort $(wildcard mk/*.mk)))
endif
