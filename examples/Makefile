# One graph for each request in kernels/. A failed expansion leaves no file, so make tries it again.
GKERNEL ?= gkernel
GRAPHS := $(patsubst kernels/%.json,build/%.json,$(wildcard kernels/*.json))

all: $(GRAPHS)

build/%.json: kernels/%.json
	@mkdir -p $(@D)
	$(GKERNEL) expand $< -o $@
