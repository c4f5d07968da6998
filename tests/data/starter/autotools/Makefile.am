check_PROGRAMS = chars
chars_SOURCES = check.c
TESTS = starts.sh signed.sh
