# Read before every Makefile. Each recipe line goes through recipe.sh; a $(shell ...) outside a recipe does not.
lab_options = $(patsubst -%c,-%,$(filter-out -c,$(lab_flags)))
lab_hooked = $(if $(and $@,$(filter %sh,$(SHELL))),$(strip $(lab_options) /lab/in/make/recipe.sh),$(lab_flags))
# Make expands this once it has read the Makefile, which may set .SHELLFLAGS itself.
GPATH = $(eval lab_flags := $(.SHELLFLAGS))$(eval override .SHELLFLAGS = $$(lab_hooked))
# Makefiles find their own folder by the first word of this.
MAKEFILE_LIST :=
