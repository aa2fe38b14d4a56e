# make [all]        build/lib/libhangtrap.so and build/bin/hangtrap (`make shim`: the library alone)
# make demo         catch a hang in a four-rank MPI job
# make check-quick  the unit tests and a sample of real jobs, in under a minute
# make check        all tests, WORKERS at a time; TESTS='test/e2e/test_run.py -k signal' picks some
# make lint         run the linters; FILES='...' picks files, as it does for `make format`
# make install      also uninstall; both honour prefix and DESTDIR
# make dist         build/hangtrap-VERSION.tar.gz, of the last commit; `make deb` and `make rpm` make packages
# test/*.mk add the longer checks and the benchmarks. tools/bootstrap installs what all this needs.

VERSION := 0.1.0

prefix      = /usr/local
exec_prefix = $(prefix)
bindir      = $(exec_prefix)/bin
libdir      = $(exec_prefix)/lib
datarootdir = $(prefix)/share
mandir      = $(datarootdir)/man
docdir      = $(datarootdir)/doc/hangtrap
moduledir   = $(datarootdir)/hangtrap/modulefiles

INSTALL         = install
INSTALL_PROGRAM = $(INSTALL)
INSTALL_DATA    = $(INSTALL) -m 644

BUILD   = build
CFLAGS ?= -O2 -g
TESTS   = test
PYTHON ?= $(shell for p in /usr/bin/python3 python3; do $$p -c 'import pytest' 2>/dev/null && echo $$p && break; done)
PYTEST  = BUILD='$(BUILD)' $(or $(PYTHON),$(error no Python has pytest; run tools/bootstrap check)) -m pytest

# Most tests wait, so a core has room for more than one. WORKERS=0 runs them in pytest's own process.
WORKERS  = $(shell n=$$(nproc); echo $$((n < 6 ? 2 * n + 1 : 12)))
PARALLEL = $(if $(filter-out 0,$(WORKERS)),--dist loadgroup --tx '$(WORKERS)*popen//python=test/isolate $(PYTHON)')

# Only tests use the CUDA Toolkit. `tools/bootstrap ci` puts one in build/ if the machine's is incomplete.
NVCC      := $(realpath $(shell command -v nvcc))
CUDA_HOME := $(or $(realpath build/cuda),$(CUDA_HOME),$(NVCC:%/bin/nvcc=%))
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
SHIM_SRC   := $(wildcard shim/*.c shim/*/*.c shim/api/*/*.c shim/api/*/*_$(ARCH).S)
TOOL_SRC   := $(wildcard tools/hangtrap/*/*.c)
COMMON_OBJ := $(COMMON_SRC:%=$(BUILD)/obj/%.o)
SHIM_OBJ   := $(SHIM_SRC:%=$(BUILD)/obj/%.o)
TOOL_OBJ   := $(TOOL_SRC:%=$(BUILD)/obj/%.o)
LIBRARY    := $(BUILD)/lib/libhangtrap.so
COMMAND    := $(BUILD)/bin/hangtrap
SELFTEST   := $(BUILD)/lib/hangtrap-selftest.so
TARBALL    := $(BUILD)/hangtrap-$(VERSION).tar.gz

.PHONY: all shim demo check check-quick lint format install uninstall dist deb rpm clean FORCE
.DELETE_ON_ERROR:

all: $(LIBRARY) $(COMMAND) $(SELFTEST)
shim: $(LIBRARY)

# $(call remember,FILE,VARIABLE) rewrites the file when the variable's value is not the one in it. What depends on
# the file is thus rebuilt when the value changes.
define remember
ifneq ($$(strip $$(file <$1)),$$(strip $$($2)))
$1: FORCE
endif
$1:
	@mkdir -p $$(@D)
	@printf '%s\n' '$$(subst ','\'',$$($2))' >$$@
endef

COMPILING   = $(CC) $(BASE_FLAGS) $(SHIM_FLAGS) $(CPPFLAGS) $(CFLAGS)
LINKING     = $(LDFLAGS) $(TOOL_LIBS) $(SHIM_SRC) $(COMMON_SRC) $(TOOL_SRC)
LIBDIR_PATH = $(shell realpath -ms --relative-to='$(bindir)' '$(libdir)')
$(eval $(call remember,$(BUILD)/obj/compiling,COMPILING))
$(eval $(call remember,$(BUILD)/obj/linking,LINKING))
$(eval $(call remember,$(BUILD)/obj/libdir,LIBDIR_PATH))
$(LIBRARY) $(COMMAND) $(SELFTEST): $(BUILD)/obj/linking

# The rules name the object by the variable, so that they hold however the directory is spelt.
DEPENDENCIES = -MMD -MP -MT '$$(BUILD)$(patsubst $(abspath $(BUILD))%,%,$(abspath $@))'

$(SHIM_OBJ) $(COMMON_OBJ): PART_FLAGS = $(SHIM_FLAGS)
$(BUILD)/obj/%.o: % $(BUILD)/obj/compiling Makefile
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(PART_FLAGS) $(CPPFLAGS) $(CFLAGS) $(DEPENDENCIES) -c $< -o $@

# Bound at load: lazy binding would enter the loader from signal handlers and the watchdog.
$(LIBRARY): $(SHIM_OBJ) $(COMMON_OBJ) shim/exports.map
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,libhangtrap.so,-z,now,-z,defs,-z,nodelete,--build-id \
	    -Wl,--version-script=shim/exports.map $(filter %.o,$^) -static-libgcc -Wl,--as-needed -pthread -ldl -o $@

$(COMMAND): $(TOOL_OBJ) $(COMMON_OBJ)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(filter %.o,$^) $(TOOL_LIBS) -o $@

$(BUILD)/obj/tools/hangtrap/commands/preload.c.o: $(BUILD)/obj/libdir
$(BUILD)/obj/tools/hangtrap/commands/preload.c.o: PART_FLAGS = -DHT_LIBDIR='"$(LIBDIR_PATH)"'

# These pass calls on by a jump, whatever CFLAGS says.
JUMPING := $(filter %/mpi/exports.c.o %/hooks.c.o %/sanitizers.c.o,$(SHIM_OBJ))
$(JUMPING): override CFLAGS += -O2 -foptimize-sibling-calls -fno-sanitize=all -fno-lto

$(SELFTEST): tools/selftest/selftest.c $(BUILD)/obj/compiling Makefile
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS) -fPIC -shared -Wl,--build-id $< -o $@

demo: all
	@tools/demo/run '$(BUILD)'

check: all
	$(PYTEST) $(PARALLEL) $(TESTS)

check-quick: all
	$(PYTEST) $(PARALLEL) -q -m quick $(TESTS)

lint:
	@BUILD='$(BUILD)' CC='$(CC)' tools/lint $(FILES) -- $(BASE_FLAGS)

format:
	@BUILD='$(BUILD)' tools/lint --format $(FILES)

# Each installed file as SOURCE|DESTINATION, so that `install` and `uninstall` cannot disagree.
PROGRAM_FILES = $(COMMAND)|$(bindir)/hangtrap $(foreach f,$(LIBRARY) $(SELFTEST),$f|$(libdir)/$(notdir $f))
DATA_FILES    = $(foreach f,$(wildcard man/*.[157]),$f|$(mandir)/man$(subst .,,$(suffix $f))/$(notdir $f)) \
                $(foreach f,$(wildcard README) COPYING,$f|$(docdir)/$f) \
                $(foreach m,hangtrap hangtrap-preload,$(BUILD)/modulefile|$(moduledir)/$m/$(VERSION)) \
                tools/packaging/completion.bash|$(datarootdir)/bash-completion/completions/hangtrap
source      = $(firstword $(subst |, ,$1))
destination = '$(DESTDIR)$(lastword $(subst |, ,$1))'
relative    = $(shell realpath -ms --relative-to='$1' '$2')
no_spaces   = $(if $(word 7,$(bindir) $(libdir) $(mandir) $(docdir) $(moduledir) $(datarootdir)), \
                  $(error LD_PRELOAD cannot name a path with a space; choose another prefix))

define newline


endef

install: all $(BUILD)/modulefile
	$(no_spaces)
	$(foreach f,$(PROGRAM_FILES),$(INSTALL_PROGRAM) -D $(call source,$f) $(call destination,$f)$(newline))
	$(foreach f,$(DATA_FILES),$(INSTALL_DATA) -D $(call source,$f) $(call destination,$f)$(newline))

uninstall:
	$(no_spaces)
	rm -f $(foreach f,$(PROGRAM_FILES) $(DATA_FILES),$(call destination,$f))

# Installed files find each other by relative paths, so the tree may be moved.
$(BUILD)/modulefile: tools/packaging/modulefile.in FORCE
	@mkdir -p $(@D)
	@sed $(foreach d,bindir libdir mandir,-e 's|@$d@|$(call relative,$(moduledir)/hangtrap,$($d))|') $< >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=hangtrap-$(VERSION)/ -o $(TARBALL) HEAD

deb: all
	MAKE='$(MAKE)' tools/packaging/make-deb $(VERSION) $(BUILD)

rpm: dist
	rpmbuild -tb --define '_topdir $(abspath $(BUILD))/rpm' $(RPMFLAGS) $(TARBALL)

clean:
	rm -rf $(BUILD)

include $(wildcard test/*.mk)
-include $(patsubst %.o,%.d,$(COMMON_OBJ) $(SHIM_OBJ) $(TOOL_OBJ))
