# make bench-report    how long a report on 1,000,000 ranks takes, in how much memory, and whether its page works
# make bench-monitor   what watching the heartbeats of 1,000 hosts costs `hangtrap run`
# make fuzz            fuzz the log reader and the settings parser, each for FUZZ_SECONDS; it needs clang

FUZZ_SECONDS = 300
FUZZ_FLAGS   = -g1 -O1 -fsanitize=address,undefined -fno-sanitize-recover=all -fno-sanitize=pointer-overflow \
               -DHT_POOL_EXACT -DHT_RANK_LIMIT=512
FUZZ_OBJ    := $(patsubst %,$(BUILD)/fuzz/%.o,$(COMMON_SRC) $(filter-out %/main.c,$(TOOL_SRC)))
FUZZERS     := $(BUILD)/fuzz/logs $(BUILD)/fuzz/settings

.PHONY: bench bench-monitor bench-report fuzz fuzzers

bench: bench-report bench-monitor

bench-monitor: all
	BUILD='$(BUILD)' PYTHONPATH=test $(PYTHON) test/bench/monitor.py

bench-report: all
	BUILD='$(BUILD)' PYTHONPATH=test $(PYTHON) test/bench/report.py

FUZZING = $(BASE_FLAGS) $(FUZZ_FLAGS) $(TOOL_LIBS)
$(eval $(call remember,$(BUILD)/fuzz/compiling,FUZZING))

$(BUILD)/fuzz/%.c.o: %.c $(BUILD)/fuzz/compiling
	@mkdir -p $(@D)
	clang $(BASE_FLAGS) -w $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link $(DEPENDENCIES) -c $< -o $@

$(FUZZERS): $(BUILD)/fuzz/%: $(BUILD)/fuzz/test/fuzz/%.c.o $(FUZZ_OBJ)
	clang $(FUZZ_FLAGS) -fsanitize=fuzzer $^ $(TOOL_LIBS) -o $@

fuzzers: $(FUZZERS)

fuzz: all fuzzers
	FUZZ_SECONDS=$(FUZZ_SECONDS) $(PYTEST) test/e2e/test_fuzz.py

-include $(FUZZ_OBJ:.o=.d) $(wildcard $(BUILD)/fuzz/test/fuzz/*.d)
