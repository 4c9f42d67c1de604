# Each folder of tests is one GoogleTest program: tests/unit/policy gives $(BUILD)/tests/unit-policy.
TEST_FOLDERS := $(sort $(patsubst %/,%,$(dir $(shell find tests -name '*_test.cpp' 2>/dev/null))))
test_program = $(BUILD)/tests/$(subst /,-,$(patsubst tests/%,%,$(1)))
TEST_PROGRAMS := $(foreach folder,$(TEST_FOLDERS),$(call test_program,$(folder)))
SUPPORT_LIBRARY := $(BUILD)/libtestsupport.a

$(SUPPORT_LIBRARY): $(call objects,$(call sources,tests/support))
$(BUILD)/obj/tests/%.o: override OPTIMIZE := -O0

define test_rule
$(call test_program,$(1)): $(call objects,$(wildcard $(1)/*.cpp)) $(SUPPORT_LIBRARY) $(DAEMON_LIBRARY) $(CLIENT_LIBRARY)
	@mkdir -p $$(@D)
	$$(LINK) -lrapidcheck -lgmock -lgtest_main -lgtest
endef
$(foreach folder,$(TEST_FOLDERS),$(eval $(call test_rule,$(folder))))
