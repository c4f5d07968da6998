# Read before every Makefile. The recipe lines of the targets that match $(LAB_MAKE_TARGETS) go through the script
# $(LAB_MAKE_HOOK); a $(shell ...) outside a recipe does not.
lab_options = $(patsubst -%c,-%,$(filter-out -c,$(lab_flags)))
lab_hooked = $(if $(and $(filter $(LAB_MAKE_TARGETS),$@),$(filter %sh,$(SHELL))),$(strip $(lab_options) $(LAB_MAKE_HOOK)),$(lab_flags))
# Make expands this once it has read the Makefile, which may set .SHELLFLAGS itself.
GPATH = $(eval lab_flags := $(.SHELLFLAGS))$(eval override .SHELLFLAGS = $$(lab_hooked))
ifeq ($(MAKELEVEL),0)
export LAB_MAKE_TOP := $(CURDIR)
endif
# Makefiles find their own folder by the first word of this.
MAKEFILE_LIST :=
