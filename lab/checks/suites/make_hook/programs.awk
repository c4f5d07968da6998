# Prints the shell's line $LAB_LINE with `lab_program` before each command that may be a program of the project.
# It prints nothing where that could change what the line does.
function finish() {
    if (word == "") return
    if (at_start && word !~ /^(if|then|else|elif|do|while|until|!|[{]|[A-Za-z_][A-Za-z0-9_]*=.*)$/) {
        at_start = 0
        if (word ~ /^(case|\[\[)$/) exit
        if (word !~ /^[0-9]*[<>]/ && (word ~ /[\/$]/ || word ~ starters)) word = "lab_program " word
    }
    out = out word
    word = ""
}
BEGIN {
    starters = "^(env|timeout|nice|valgrind|(ba|da|z|k)?sh|python[0-9.]*|perl|ruby|lua[0-9.]*|tclsh|mpirun|mpiexec"
    starters = starters "|pytest(-3)?|ctest|prove|bats|runtest)$"
    line = ENVIRON["LAB_LINE"]
    at_start = 1
    if (line ~ /<<|(^|[^$])[(][(]|[<>][(]/) exit
    for (i = 1; i <= length(line); i++) {
        c = substr(line, i, 1)
        following = substr(line, i + 1, 1)
        closer = closers[depth]
        if (c == "\\" && closer != "'") {
            i++
            if (following == "\n" && word == "") out = out c following
            else if (following != "\n") word = word c following
            continue
        }
        if (depth && c == closer) depth--
        else if (closer == "'" || closer == "`") depth += 0
        else if (c == "\"" || c == "`" || (c == "'" && closer != "\"")) closers[++depth] = c
        else if (c == "(" && (closer == ")" || word ~ /[$]$/)) closers[++depth] = ")"
        else if (c == "{" && word ~ /[$]$/) closers[++depth] = "}"
        else if (!depth && c == "#" && word == "") exit
        else if (!depth && c ~ /[ \t\n;&|()]/ && !(c ~ /[&|]/ && word ~ /[<>]$/)) {
            finish()
            # `kill $!` would end the watching shell, and not the program.
            if (c == "&" && following != "&" && substr(line, i - 1, 1) != "&") exit
            if (c !~ /[ \t]/) at_start = c != ")"
            out = out c
            continue
        }
        word = word c
    }
    finish()
    if (!depth) print out
}
