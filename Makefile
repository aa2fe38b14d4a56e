# make [all]        build/lib/libhangtrap.so and build/bin/hangtrap (`make shim`: the library alone)
# make demo         catch a hang in a four-rank MPI job
# make check        run the tests; TESTS='test/e2e/test_run.py -k signal' picks some
# make lint         run the linters; FILES='...' picks files, as it does for `make format`
# make install      also uninstall; both honour prefix and DESTDIR
# make dist         build/hangtrap-VERSION.tar.gz
# test/*.mk add the longer checks and the benchmarks. tools/bootstrap installs what all this needs.

VERSION := 0.1.0

prefix      = /usr/local
exec_prefix = $(prefix)
bindir      = $(exec_prefix)/bin
libdir      = $(exec_prefix)/lib
datarootdir = $(prefix)/share
mandir      = $(datarootdir)/man
docdir      = $(datarootdir)/doc/hangtrap

INSTALL         = install
INSTALL_PROGRAM = $(INSTALL)
INSTALL_DATA    = $(INSTALL) -m 644

BUILD   = build
CFLAGS ?= -O2 -g
TESTS   = test
PYTHON ?= $(shell for p in /usr/bin/python3 python3; do $$p -c 'import pytest' 2>/dev/null && echo $$p && break; done)
PYTEST  = BUILD='$(BUILD)' $(or $(PYTHON),$(error no Python has pytest; run tools/bootstrap check)) -m pytest

# Only tests use the CUDA Toolkit. The last choice is the one that `tools/bootstrap ci` installs.
NVCC      := $(realpath $(shell command -v nvcc))
CUDA_HOME ?= $(or $(NVCC:%/bin/nvcc=%),$(realpath $(BUILD)/cuda))
ifneq ($(CUDA_HOME),)
export CUDA_HOME
endif

# CI sets WERROR=-Werror. It is not the default, so that a new compiler's new warning stops nobody's build.
WARNINGS   = -Wall -Wextra -Wstrict-prototypes -Wmissing-prototypes -Wshadow $(WERROR)
BASE_FLAGS = -std=gnu11 -D_GNU_SOURCE -DHT_VERSION='"$(VERSION)"' -I. $(WARNINGS)
SHIM_FLAGS = -fPIC -fvisibility=hidden -ftls-model=initial-exec -fasynchronous-unwind-tables -fno-plt
TOOL_LIBS  = -ldw -lelf -ljansson -lz -lstdc++ -pthread -ldl

ARCH       := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
COMMON_SRC := $(wildcard common/*.c)
SHIM_SRC   := $(wildcard shim/*.c shim/*/*.c shim/arch/$(ARCH).S shim/*/*_$(ARCH).S)
TOOL_SRC   := $(wildcard tools/hangtrap/*.c tools/hangtrap/*/*.c)
COMMON_OBJ := $(COMMON_SRC:%=$(BUILD)/obj/%.o)
SHIM_OBJ   := $(SHIM_SRC:%=$(BUILD)/obj/%.o)
TOOL_OBJ   := $(TOOL_SRC:%=$(BUILD)/obj/%.o)
LIBRARY    := $(BUILD)/lib/libhangtrap.so
COMMAND    := $(BUILD)/bin/hangtrap
MANUAL     := $(wildcard man/*.[157])
TARBALL    := $(BUILD)/hangtrap-$(VERSION).tar.gz

.PHONY: all shim demo check lint format install uninstall dist clean
.DELETE_ON_ERROR:

all: $(LIBRARY) $(if $(TOOL_SRC),$(COMMAND))
shim: $(LIBRARY)

$(SHIM_OBJ) $(COMMON_OBJ): PART_FLAGS = $(SHIM_FLAGS)
$(BUILD)/obj/%.o: %
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(PART_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

# Bound at load: lazy binding would enter the loader from signal handlers and the watchdog.
$(LIBRARY): $(SHIM_OBJ) $(COMMON_OBJ) shim/exports.map
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,libhangtrap.so,-z,now,-z,defs,-z,nodelete,--build-id \
	    -Wl,--version-script=shim/exports.map $(filter %.o,$^) -Wl,--as-needed -pthread -ldl -o $@

$(COMMAND): $(TOOL_OBJ) $(COMMON_OBJ)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ $(TOOL_LIBS) -o $@

demo: all
	@tools/demo/run '$(BUILD)'

check: all
	$(PYTEST) $(TESTS)

lint:
	@BUILD='$(BUILD)' CC='$(CC)' tools/lint $(FILES) -- $(BASE_FLAGS)

format:
	@BUILD='$(BUILD)' tools/lint --format $(FILES)

installed_page = '$(DESTDIR)$(mandir)/man$(subst .,,$(suffix $1))/$(notdir $1)'

install: all
	$(INSTALL_PROGRAM) -D $(COMMAND) '$(DESTDIR)$(bindir)/hangtrap'
	$(INSTALL_PROGRAM) -D $(LIBRARY) '$(DESTDIR)$(libdir)/libhangtrap.so'
	$(foreach page,$(MANUAL),$(INSTALL_DATA) -D $(page) $(call installed_page,$(page)) &&) true

uninstall:
	rm -f '$(DESTDIR)$(bindir)/hangtrap' '$(DESTDIR)$(libdir)/libhangtrap.so' \
	    $(foreach page,$(MANUAL),$(call installed_page,$(page)))

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=hangtrap-$(VERSION)/ -o $(TARBALL) HEAD

clean:
	rm -rf $(BUILD)

include $(wildcard test/*.mk)
-include $(patsubst %.o,%.d,$(COMMON_OBJ) $(SHIM_OBJ) $(TOOL_OBJ))
