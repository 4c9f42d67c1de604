# The fleet's simulation. Pass options as in: make simulate SIMULATE='--hosts 10'
MODEL_OBJECTS := $(call objects,$(wildcard tools/simulation/model_*.cpp))

$(BUILD)/penstock-simulation: $(call objects,tools/simulation/main.cpp) $(MODEL_OBJECTS) $(DAEMON_LIBRARY)
	$(LINK)

$(BUILD)/tests/wire-fleet: $(MODEL_OBJECTS)

.PHONY: simulate
simulate: $(BUILD)/penstock-simulation
	@tools/simulation/run.sh $< $(SIMULATE)
