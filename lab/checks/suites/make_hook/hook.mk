# Read before every Makefile. Each recipe line goes through recipe.sh; a $(shell ...) outside a recipe does not.
.SHELLFLAGS = $(if $@,/lab/in/make/recipe.sh,-c)
# Makefiles find their own folder by the first word of this.
MAKEFILE_LIST :=
