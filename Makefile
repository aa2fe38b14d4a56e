VERSION := 0.1.0

prefix      = /usr/local
exec_prefix = $(prefix)
bindir      = $(exec_prefix)/bin
libdir      = $(exec_prefix)/lib
datarootdir = $(prefix)/share
mandir      = $(datarootdir)/man

BUILD   = build
CFLAGS ?= -O2 -g
PYTHON ?= $(shell for p in /usr/bin/python3 python3; do $$p -c 'import pytest' 2>/dev/null && echo $$p && break; done)

WARNINGS    = -Wall -Wextra -Werror -Wstrict-prototypes -Wmissing-prototypes -Wshadow
BASE_FLAGS  = -std=gnu11 -D_GNU_SOURCE -DHT_VERSION='"$(VERSION)"' -I. $(WARNINGS)
SHIM_FLAGS  = -fPIC -fvisibility=hidden -ftls-model=initial-exec -fasynchronous-unwind-tables -fno-plt
TOOL_LIBS   = -ldw -lelf -ljansson -lz -lstdc++ -pthread

ARCH       := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
COMMON_SRC := $(wildcard common/*.c)
SHIM_SRC   := $(wildcard shim/*.c shim/*/*.c shim/arch/$(ARCH).S)
TOOL_SRC   := $(wildcard tools/hangtrap/*.c tools/hangtrap/*/*.c)
COMMON_OBJ := $(COMMON_SRC:%=$(BUILD)/obj/%.o)
SHIM_OBJ   := $(SHIM_SRC:%=$(BUILD)/obj/%.o)
TOOL_OBJ   := $(TOOL_SRC:%=$(BUILD)/obj/%.o)
LIBRARY    := $(BUILD)/lib/libhangtrap.so
COMMAND    := $(BUILD)/bin/hangtrap

.PHONY: all shim check clean
all: $(LIBRARY) $(COMMAND)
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

check: all
	$(PYTHON) -m pytest test $(TESTS)

clean:
	rm -rf $(BUILD)

-include $(patsubst %.o,%.d,$(COMMON_OBJ) $(SHIM_OBJ) $(TOOL_OBJ))
