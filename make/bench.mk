# The benchmark. BENCH takes workloads and options: make bench BENCH="allowed refused --rounds 9", or BENCH=--help.
.PHONY: bench bench-docs
bench: deps-bench
	@$(MAKE) $(PARALLEL) all $(BUILD)/bench-load
	@$(AS_ROOT) /usr/bin/python3 -B -m tools.bench --build $(BUILD) $(BENCH)

bench-docs: override BENCH += --write docs/performance.md
bench-docs: bench

$(BUILD)/bench-load: $(call objects,$(call sources,tools/bench/generator)) $(DAEMON_LIBRARY)
	$(LINK)
