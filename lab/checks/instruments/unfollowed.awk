# Reads a disassembly, and prints the first function that orders memory in a way that ThreadSanitizer can't follow.
# It turns each atomic operation of the code that it compiles into a call, so one that is left is assembly.
/^[0-9a-f]+ <.*>:$/ {
    name = substr($2, 2, length($2) - 3)
    place = name ~ /[-+]0x/ || name ~ /^\./ ? "the code" : "`" name "`"
    is_instrumented = 0
    # Clang links its run-time library into the program, before the program's own code.
    if (name ~ /^_ZN(6__tsan|11__sanitizer|7__ubsan)/) other = ""
    next
}
name ~ /^(__aarch64_|__tsan_)|@plt$/ { next }
/<__tsan_func_entry(@plt)?>/ { is_instrumented = 1 }
{ found = "" }
/<__tsan_atomic_thread_fence(@plt)?>/ { found = "the fence in " place }
$2 ~ /^(lock|[ms]fence|dmb|dsb|(ldap?r|stlr|lda?x[rp]|stl?x[rp]|casp?|swp|(ld|st)(add|clr|eor|set))[albh]*)$/ ||
    ($2 ~ /^xchg/ && /\(/) { found = "the `" $2 "` in " place }
found && is_instrumented && !own { own = found }
found && !other { other = found }
END { print own ? own : other }
