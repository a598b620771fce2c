# The library, the man pages and bash completion; install, uninstall, deb and dist.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
# A cross-build runs the command under this, as in EMULATOR=qemu-aarch64, for its man pages.
EMULATOR ?=

# Raise it, and the node in the version script, when a change breaks programs already linked.
ABI := 0
SONAME := libmlx5trace.so.$(ABI)
LIBRARY := $(BUILD)/lib/libmlx5trace.so.$(VERSION)
SHARE := $(BUILD)/share
MANUALS := $(SHARE)/man1/mlx5trace.1 $(SHARE)/man3/libmlx5trace.3 $(SHARE)/man5/mlx5t.5
COMPLETION := $(SHARE)/mlx5trace.bash

.PHONY: manuals install uninstall deb dist
all: $(LIBRARY) manuals
manuals: $(MANUALS) $(COMPLETION)

# With no libibverbs on the line, -z defs proves that the library needs none. clang leaves a
# sanitizer's symbols to the program.
$(LIBRARY): $(call objects,$(call sources,lib)) $(CORE) lib/libmlx5trace.map
	$(call show,LD) $(CC) -shared $(MT_LDFLAGS) -Wl,-soname,$(SONAME) \
		-Wl,--version-script=lib/libmlx5trace.map $(if $(SANITIZE),,-z defs) \
		$(filter %.o %.a,$^) $(shell $(PKG_CONFIG) --libs $(READER_PACKAGES) 2>/dev/null) -lm -o $@
	@ln -sf $(@F) $(@D)/$(SONAME); ln -sf $(SONAME) $(@D)/libmlx5trace.so

$(SHARE)/man1/mlx5trace.1: $(COMMAND)
	$(call show,MAN) set -e; rm -f $(@D)/*.1; for name in $$($(EMULATOR) $< manual --list); do \
		$(EMULATOR) $< manual $$name >$(@D)/mlx5trace-$$name.1; done; $(EMULATOR) $< manual >$@

$(SHARE)/man3/libmlx5trace.3: SUMMARY := read traces, logs and packet captures of RDMA traffic
$(SHARE)/man3/libmlx5trace.3: docs/library.md
$(SHARE)/man5/mlx5t.5: SUMMARY := the trace file of mlx5trace
$(SHARE)/man5/mlx5t.5: docs/trace-format.md
$(SHARE)/man3/libmlx5trace.3 $(SHARE)/man5/mlx5t.5: scripts/man-from-markdown.awk
	$(call show,MAN) awk -v name=$(basename $(@F)) -v section=$(subst .,,$(suffix $@)) \
		-v summary='$(SUMMARY)' -v version=$(VERSION) -f $(filter %.awk,$^) $(filter %.md,$^) >$@

$(COMPLETION): $(COMMAND)
	$(call show,GEN) $(EMULATOR) $< completion >$@

# The command looks for its preload libraries in ../lib/mlx5trace, whatever LIBDIR is.
install: all
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/bin" $(COMMAND)
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib/mlx5trace" $(SHIM) $(SIM)
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $(LIBRARY)
	ln -sf $(notdir $(LIBRARY)) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libmlx5trace.so"
	install -D -m 644 -t "$(DESTDIR)$(INCLUDEDIR)" include/mlx5trace.h
	sed -e 's|@PREFIX@|$(PREFIX)|; s|@LIBDIR@|$(LIBDIR)|; s|@INCLUDEDIR@|$(INCLUDEDIR)|' \
		-e 's|@VERSION@|$(VERSION)|' lib/mlx5trace.pc.in | \
		install -D -m 644 /dev/stdin "$(DESTDIR)$(LIBDIR)/pkgconfig/mlx5trace.pc"
	install -D -m 644 -t "$(DESTDIR)$(MANDIR)/man1" $(SHARE)/man1/*.1
	install -D -m 644 -t "$(DESTDIR)$(MANDIR)/man3" $(SHARE)/man3/libmlx5trace.3
	install -D -m 644 -t "$(DESTDIR)$(MANDIR)/man5" $(SHARE)/man5/mlx5t.5
	install -D -m 644 $(COMPLETION) "$(DESTDIR)$(DATADIR)/bash-completion/completions/mlx5trace"
	install -D -m 644 -t "$(DESTDIR)$(DATADIR)/doc/mlx5trace" $(wildcard docs/*.md docs/*.png)

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/mlx5trace" "$(DESTDIR)$(INCLUDEDIR)/mlx5trace.h" \
		"$(DESTDIR)$(LIBDIR)"/libmlx5trace.so* "$(DESTDIR)$(LIBDIR)/pkgconfig/mlx5trace.pc" \
		"$(DESTDIR)$(MANDIR)"/man1/mlx5trace.1 "$(DESTDIR)$(MANDIR)"/man1/mlx5trace-*.1 \
		"$(DESTDIR)$(MANDIR)/man3/libmlx5trace.3" "$(DESTDIR)$(MANDIR)/man5/mlx5t.5" \
		"$(DESTDIR)$(DATADIR)/bash-completion/completions/mlx5trace"
	rm -rf "$(DESTDIR)$(PREFIX)/lib/mlx5trace" "$(DESTDIR)$(DATADIR)/doc/mlx5trace"

deb: all
	@rm -rf $(BUILD)/deb
	@$(MAKE) -s install DESTDIR="$(abspath $(BUILD))/deb/debian/mlx5trace" PREFIX=/usr \
		LIBDIR=/usr/lib/$$(dpkg-architecture -qDEB_HOST_MULTIARCH)
	@scripts/deb.sh $(BUILD) $(VERSION) $(ABI)

# In a checkout it is of the last commit, so that nothing stray or unsaved is shipped.
DIST := $(BUILD)/mlx5trace-$(VERSION).tar.gz
dist:
	@mkdir -p $(BUILD)
	@if test -e .git && git rev-parse -q --verify HEAD >/dev/null 2>&1; then \
		git diff --quiet HEAD || echo "Changes that are not committed are left out." >&2; \
		git archive --prefix=mlx5trace-$(VERSION)/ -o $(DIST) HEAD; \
	else \
		tar -czf $(DIST) --owner=0 --group=0 --transform='s|^\.|mlx5trace-$(VERSION)|S' \
			--exclude=./build --exclude=./$(BUILD:$(CURDIR)/%=%) --exclude=.git \
			--exclude=__pycache__ .; \
	fi
	@echo $(DIST)
