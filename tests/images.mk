# make images  runs apt, pip and npm as root on a Debian image, from a registry on loopback; and
#              the slow tests of the image store and the registry client
.PHONY: images

images:
	@scripts/packages build test images
	@$(MAKE) $(IN_PARALLEL) all $(BUILD)/saboteur
	$(if $(T),,STOCKADE_TEST_FULL=1 tests/run $(BUILD) user -- test_image_layers.py \
		test_image_store.py test_pull.py test_pull_logins.py test_pull_reach.py \
		test_pull_real_registry.py)
	tests/images/run $(BUILD) $(if $(T),-k "$$T")
