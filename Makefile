# make          builds build/stockade and build/stockade-server, and installs nothing
# make demo     installs missing packages, then builds this checkout inside a jail
# make test     installs missing packages, then runs every test
# make bench    measures; docs/performance.md explains the figures
# make lint     runs the formatters' checks and the linters; `make format` mends the formatting
# make install  honours PREFIX and DESTDIR

VERSION = 0.1.0
PREFIX = /usr/local
BUILD = build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
# Static, as loading libraries would take a fifth of a jail's start. LINKAGE=-pie links them shared.
LINKAGE = -static-pie $(RESOLVER_STUBS)

LIBRARIES = libseccomp libnl-3.0 inih jansson
SERVER_LIBRARIES = libarchive libmicrohttpd
SERVER := $(shell $(PKG_CONFIG) --exists $(SERVER_LIBRARIES) 2>/dev/null && \
	echo $(BUILD)/stockade-server)
WARNINGS = -Wall -Wextra -Werror -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-Wvla -Wno-missing-field-initializers -Wno-format-nonliteral
HARDENING = -fPIE -fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE \
	-D_FORTIFY_SOURCE=2
LANGUAGE = -std=gnu11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DSTOCKADE_VERSION='"$(VERSION)"' \
	-iquote . -iquote $(BUILD) \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES) \
		$(if $(SERVER),$(SERVER_LIBRARIES)) 2>/dev/null))
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) $(CFLAGS) -Wl,-z,relro,-z,now $(LDFLAGS)
LIBS = $(shell $(PKG_CONFIG) --libs $(LIBRARIES))

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
FOLDERS = base config cgroups netns fsview fsview/broker jail jail/keeper
CORE = $(filter-out jail/policy_gen.c,$(wildcard $(addsuffix /*.c,$(FOLDERS))))
PRESETS = $(sort $(wildcard config/presets/*.ini))
GENERATED = $(BUILD)/presets.inc $(BUILD)/policy.inc
TEST_PROGRAMS = $(BUILD)/unit-tests $(BUILD)/probe

.PHONY: all demo test bench lint format install uninstall clean have-libraries
.DELETE_ON_ERROR:

all: $(BUILD)/stockade $(SERVER)
ifeq ($(SERVER),)
	@echo 'Built the jailer alone: stockade-server, for serve, mcp, export and import, needs $(SERVER_LIBRARIES).' >&2
	@echo 'On Debian or Ubuntu, run: scripts/packages build' >&2
endif

include $(wildcard */*.mk sdk/*/*.mk)

have-libraries:
	@$(PKG_CONFIG) --exists $(LIBRARIES) || { \
		echo 'Stockade needs pkg-config and these libraries: $(LIBRARIES).'; \
		echo 'On Debian or Ubuntu, run: scripts/packages build'; exit 1; } >&2

$(BUILD)/obj/%.o: %.c Makefile | have-libraries
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c $< -o $@

$(BUILD)/presets.inc: scripts/embed-presets $(PRESETS)
	@mkdir -p $(@D)
	$^ >$@

$(BUILD)/policy-gen: $(call objects,jail/policy_gen.c jail/policy.c jail/calls.c \
		fsview/broker/shapes.c base/buf.c base/mem.c base/fd.c)
	$(LINK) $^ $(LIBS) -o $@

$(BUILD)/policy.inc: $(BUILD)/policy-gen
	$< >$@

$(call objects,config/load.c): $(BUILD)/presets.inc
$(call objects,jail/filter.c): $(BUILD)/policy.inc

$(BUILD)/stockade: $(call objects,$(CORE) $(wildcard cli/*.c))
	$(LINK) $(LINKAGE) $^ $(LIBS) -o $@

$(BUILD)/unit-tests: $(call objects,$(CORE) $(wildcard tests/unit/*.c))
	$(LINK) $^ $(LIBS) $(shell $(PKG_CONFIG) --libs criterion) -o $@

$(BUILD)/probe: $(call objects,tests/e2e/probe.c)
	$(LINK) -static-pie $^ -o $@

$(BUILD)/floor: tests/bench/floor.c
	@mkdir -p $(@D)
	$(CC) -O2 -static $< -o $@

$(BUILD)/calls: $(call objects,tests/bench/calls.c)
	$(LINK) -static-pie $^ -o $@

demo:
	@scripts/packages build
	@$(MAKE) --no-print-directory -s -j$$(nproc) all
	@scripts/demo $(BUILD)/stockade

test:
	@scripts/packages build test
	@$(MAKE) --no-print-directory -s -j$$(nproc) all $(TEST_PROGRAMS)
	tests/run $(BUILD)

bench:
	@scripts/packages build bench
	@$(MAKE) --no-print-directory -s -j$$(nproc) all $(BUILD)/floor $(BUILD)/calls
	tests/bench/run $(BUILD)

lint: $(GENERATED)
	scripts/lint $(LANGUAGE)

format:
	scripts/lint --fix

install: all
	install -D -m 755 -t "$(DESTDIR)$(PREFIX)/bin" $(BUILD)/stockade $(SERVER)

uninstall:
	rm -f "$(DESTDIR)$(PREFIX)/bin/stockade" "$(DESTDIR)$(PREFIX)/bin/stockade-server"

clean:
	rm -rf $(BUILD)

-include $(wildcard $(BUILD)/obj/*/*.d $(BUILD)/obj/*/*/*.d)
