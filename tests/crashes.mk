# make crashes  injects a fault at every step of every operation, where `make test` takes a sample
# make soak     runs 10,000 operations and looks for leaks, where `make test` runs a few hundred
.PHONY: crashes soak
TEST_PROGRAMS += $(BUILD)/saboteur

$(BUILD)/saboteur: $(call objects,tests/e2e/lib/saboteur.c $(wildcard base/*.c))
	$(LINK) $^ $(LIBS) -o $@

crashes: all $(TEST_PROGRAMS)
	STOCKADE_TEST_FULL=1 tests/run $(BUILD) user -- -s test_crashes.py test_full_disk.py \
		test_compaction.py test_live_random_moves.py test_index_crashes.py
	tests/run $(BUILD) vm -- test_crashes_cgroups.py

soak: all $(TEST_PROGRAMS)
	STOCKADE_TEST_FULL=1 tests/run $(BUILD) user -- -s test_soak.py test_serve_projects.py
