SERVER_SOURCES = $(wildcard api/*.c api/*/*.c)
SERVER_LIBS = $(LIBS) $(shell $(PKG_CONFIG) --libs $(SERVER_LIBRARIES))

$(BUILD)/stockade-server: $(call objects,$(CORE) $(SERVER_SOURCES))
	$(LINK) -pie $^ $(SERVER_LIBS) -o $@
