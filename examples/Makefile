# One graph for each request in kernels/. Try: make GKERNEL_FLAGS='--plugin plugin.py --without Tanh'
GKERNEL ?= gkernel
GKERNEL_FLAGS ?=
GRAPHS := $(patsubst kernels/%.json,build/%.json,$(wildcard kernels/*.json))

all: $(GRAPHS)

# Each depfile names the request, the plugins, the target file and gkernel's own files.
build/%.json: kernels/%.json build/settings
	$(GKERNEL) expand $(GKERNEL_FLAGS) $< -o $@ --depfile $@.d

-include $(GRAPHS:=.d)

# Make does not see that a command has changed, so the settings are kept in a file.
export SETTINGS := $(strip $(GKERNEL) $(GKERNEL_FLAGS) $(GKERNEL_PLUGINS))
ifneq ($(SETTINGS),$(shell cat build/settings 2>/dev/null))
.PHONY: build/settings
endif
build/settings:
	@mkdir -p $(@D) && printf '%s\n' "$$SETTINGS" > $@

.PHONY: all
.DELETE_ON_ERROR:
