chars: check.c
	gcc -o $@ check.c

check: starts signed

starts: chars
	./chars

signed: chars
	@./chars signed
