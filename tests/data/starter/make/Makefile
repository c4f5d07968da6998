SRC ?= check.c

chars: $(SRC)
	$(PREFIX)gcc -o $@ $(SRC)

check: starts signed

starts: chars
	./chars

signed: chars
	@./chars signed
