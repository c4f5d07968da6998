    .arch armv8.2-a+sve
    .macro function name
    .global \name
    .type \name, %function
\name:
    .endm

    // float NAME(const float *values, long count), summed in one register.
    .macro sum name, total, clear
function \name
    .if \clear
    movi v\total\().4s, 0
    .endif
1:  ldr s1, [x0], 4
    fadd s\total, s\total, s1
    subs x1, x1, 1
    b.ne 1b
    fmov s0, s\total
    ret
    .endm
    sum sum_right, 16, 1
    sum sum_from_v16, 16, 0
    sum sum_from_v20, 20, 0
    sum sum_from_v0, 0, 0
    sum sum_in_d8, 8, 1

function pick_by_x1     // float (const float *values, int index)
    ldr s0, [x0, x1, lsl 2]
    ret

function count_active   // long (void): it counts the lanes of a predicate that it never set.
    cntp x0, p5, p5.b
    ret

function counts_in_x19  // void (void)
    mov x19, 12345
    ret

function zeroes_d10     // void (void)
    movi v10.4s, 0
    ret

function swaps_pair     // void (void)
    stp d12, d13, [sp, -16]!
    ldp d13, d12, [sp], 16
    ret

function leaks_stack    // void (void)
    sub sp, sp, 32
    ret

function with_helper    // long (long): its helper takes x9 and v16, and changes x19.
    stp x19, x30, [sp, -16]!
    mov x9, x0
    fmov d16, x0
    bl helper
    mov x0, x19
    ldp x19, x30, [sp], 16
    ret
function helper
    fmov x19, d16
    add x19, x19, x9
    ret

function calls_back     // long (long (*)(void), long)
    stp x19, x30, [sp, -16]!
    mov x19, x1
    blr x0
    add x0, x0, x19
    ldp x19, x30, [sp], 16
    ret

function jumps_to       // long (long (*)(void))
    mov x16, x0
    br x16

function twice_vector   // Of the vector calling convention, so its caller counts on q8 to q23.
    str q16, [sp, -16]!
    mov v16.16b, v0.16b
    fadd v0.4s, v0.4s, v16.4s
    ldr q16, [sp], 16
    ret

function switch_stack   // void (void **save, void *next)
    stp x19, x20, [sp, -96]!
    stp x21, x22, [sp, 16]
    stp x23, x24, [sp, 32]
    stp x25, x26, [sp, 48]
    stp x27, x28, [sp, 64]
    stp x29, x30, [sp, 80]
    mov x9, sp
    str x9, [x0]
    mov sp, x1
    ldp x21, x22, [sp, 16]
    ldp x23, x24, [sp, 32]
    ldp x25, x26, [sp, 48]
    ldp x27, x28, [sp, 64]
    ldp x29, x30, [sp, 80]
    ldp x19, x20, [sp], 96
    ret

    .section .note.GNU-stack, "", %progbits
